/* Does what each line of stdin says, "COMMAND COUNT THREADS", and answers when it is done. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "Enclave_u.h"
#include "host.h"

enum { PAGES = 8, MAX_THREADS = 8 };

static sgx_enclave_id_t enclave;
static const char *path;
static char command[16];
static unsigned count;
static _Atomic int is_running;

uint64_t ocall_double(uint64_t value)
{
    return 2 * value;
}

int ocall_poll(void)
{
    return is_running;
}

void ocall_back(void)
{
    check(inner(enclave), "inner");
}

void ocall_nap(void)
{
    usleep(300);
}

void ocall_spin(void)
{
    for (uint64_t until = now_ns() + 300000; now_ns() < until;) {
    }
}

void ocall_touch(void)
{
    volatile char *pages = mmap(NULL, PAGES * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    for (int i = 0; i < PAGES; i++)
        pages[i * 4096] = 1;
    munmap((void *)pages, PAGES * 4096);
}

static void checked_step(uint64_t value)
{
    uint64_t result;
    check(step(enclave, &result, value), "step");
    require(result == 2 * value + 1, "a wrong result");
}

static int is(const char *name)
{
    return strcmp(command, name) == 0;
}

static void once(unsigned i)
{
    static char buffer[1 << 17];
    sgx_enclave_id_t other;
    if (is("step"))
        checked_step(i);
    if (is("reenter"))
        check(reenter(enclave), "reenter");
    if (is("inner"))
        check(inner(enclave), "inner");
    if (is("nap") || is("spin") || is("touch"))
        check(act(enclave, command[0]), "act");
    if (is("copy"))
        check(copy(enclave, buffer, sizeof buffer), "copy");
    if (is("contend"))
        check(contend(enclave), "contend");
    if (is("create") || is("churn")) {
        check(sgx_create_enclave(path, SGX_DEBUG_FLAG, NULL, NULL, &other, NULL), "create");
        check(spare(other), "spare");
    }
    if (is("churn"))
        check(sgx_destroy_enclave(other), "destroy");
}

static void *repeat(void *unused)
{
    for (unsigned i = 0; i < count; i++)
        once(i);
    return unused;
}

static void *load(void *stays)
{
    for (uint64_t i = 0; is_running; i++)
        stays ? check(stay(enclave), "stay") : checked_step(i);
    return NULL;
}

static void pin(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

int main(int argc, char **argv)
{
    (void)argc;
    path = enclave_path(argv[0]);
    check(sgx_create_enclave(path, SGX_DEBUG_FLAG, NULL, NULL, &enclave, NULL), "create");
    pthread_t background = 0, threads[MAX_THREADS];
    for (char line[64]; puts("ok"), fflush(stdout), fgets(line, sizeof line, stdin);) {
        unsigned thread_count = 0;
        count = 0;
        sscanf(line, "%15s %u %u", command, &count, &thread_count);
        if (is("load") || is("stay")) {
            is_running = 1;
            pthread_create(&background, NULL, load, is("stay") ? "" : NULL);
        }
        if (is("pin"))
            pin();
        for (unsigned i = 0; i < thread_count; i++)
            pthread_create(&threads[i], NULL, repeat, NULL);
        for (unsigned i = 0; i < thread_count; i++)
            pthread_join(threads[i], NULL);
        if (!thread_count)
            repeat(NULL);
    }
    is_running = 0;
    if (background)
        pthread_join(background, NULL);
    return 0;
}
