/* Preloaded. Prints each call that an interposer sees, and swaps the first OCALL table. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include <sgx_edger8r.h>
#include <sgx_urts.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define QUICK_OCALL 6

struct table {
    size_t count;
    sgx_status_t (*bridges[12])(void *);
};

static const struct table *original;
static _Thread_local int depth;

static void report(const char *what, int index)
{
    fprintf(stderr, "%s %s %d depth %d\n", gettid() == getpid() ? "main" : "worker", what, index,
            depth);
}

static sgx_status_t quick_ocall(void *ms)
{
    report("ocall", QUICK_OCALL);
    return original->bridges[QUICK_OCALL](ms);
}

/* Only the outermost first ECALL and those nested in it get the swapped table. */
static sgx_status_t pass_on(__typeof__(&sgx_ecall) real, sgx_enclave_id_t eid, int index,
                            const void *table, void *ms)
{
    static struct table swapped;
    static _Thread_local int in_first;
    int first = !original;
    if (first) {
        original = table;
        swapped = *original;
        swapped.bridges[QUICK_OCALL] = quick_ocall;
    }
    in_first += first, depth++;
    sgx_status_t status = real(eid, index, in_first ? &swapped : table, ms);
    in_first -= first, depth--;
    return status;
}

sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *table, void *ms)
{
    report("ecall", index);
    return pass_on(REAL(sgx_ecall), eid, index, table, ms);
}

sgx_status_t sgx_ecall_switchless(sgx_enclave_id_t eid, int index, const void *table, void *ms)
{
    report("switchless", index);
    return pass_on(REAL(sgx_ecall_switchless), eid, index, table, ms);
}

sgx_status_t sgx_create_enclave_ex(const char *path, int debug, sgx_launch_token_t *token,
                                   int *updated, sgx_enclave_id_t *eid,
                                   sgx_misc_attribute_t *attributes, uint32_t features,
                                   const void *settings[32])
{
    report("create_ex", (int)features);
    return REAL(sgx_create_enclave_ex)(path, debug, token, updated, eid, attributes, features,
                                       settings);
}
