/*
 * Pins the calling worker, the `ordinal`th of `workers`, to the last of the cores that it may use.
 * Grouped workers share at most half of the cores, which leaves the rest to the callers. Paired
 * workers take one core each, to share with a caller.
 */
static void pin_worker(int grouped, unsigned ordinal, unsigned workers)
{
    cpu_set_t allowed, chosen;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    unsigned cores = (unsigned)CPU_COUNT(&allowed), from_last = 0;
    CPU_ZERO(&chosen);
    for (size_t cpu = CPU_SETSIZE; cpu-- > 0;) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        if (grouped ? from_last < workers && from_last < cores / 2 : from_last == ordinal % cores)
            CPU_SET(cpu, &chosen);
        from_last++;
    }
    if (CPU_COUNT(&chosen) > 0)
        sched_setaffinity(0, sizeof chosen, &chosen);
}
