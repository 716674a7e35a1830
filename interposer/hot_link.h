/*
 * Calls on the hot channel never reach the SDK, so under sgxtune the generated code makes them
 * through these functions. It asks for them with an ECALL of this index, which no enclave has.
 * Built programs hold this layout: add to it only under a new index.
 */
enum { HOT_LINK_INDEX = 0x7fff0001, HOT_DECLINED = 0xffff };

/* Returns the call's status, or HOT_DECLINED if no worker made it. */
typedef int hot_offer(void *channel, int slot, void *ms);
typedef int hot_bridge(void *ms);

struct hot_link {
    uint32_t trusted_workers, untrusted_workers, retries_before_fallback, retries_before_sleep;

    /* Filled in by sgxtune. */
    const void *ocall_table;
    int (*ecall)(hot_offer *offer, void *channel, int slot, uint64_t eid, int index,
                 const void *table, void *ms);
    int (*ocall)(hot_bridge *bridge, void *ms);
    void (*begin_worker)(int is_trusted);
};
