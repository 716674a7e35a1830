/* The hot path: one event per ECALL and OCALL, with no lock, allocation or system call. */
#include "arguments.h"
#include "padding.h"
#include "runtime.h"
#include "sites.h"
#include "workers.h"

/* The innermost call under way on this thread. */
static PER_THREAD struct nesting {
    uint32_t depth;
    enum event_kind kind;
} nesting;

static inline uint16_t saturated(uint32_t value)
{
    return value < UINT16_MAX ? (uint16_t)value : UINT16_MAX;
}

/* What is known of an ECALL's route before it is made. */
static inline enum route expected_route(const struct enclave *enclave, bool switchless)
{
    if (switchless)
        return enclave && enclave->workers == WORKERS_NONE ? ROUTE_UNCONFIGURED : ROUTE_UNKNOWN;
    /* The application cannot make an ECALL from inside another with no OCALL between. */
    bool by_runtime =
        nesting.depth ? nesting.kind == EVENT_ECALL && enclave && enclave->workers != WORKERS_NONE
                      : worker_thread.is[SGX_WORKER_TRUSTED];
    return by_runtime ? ROUTE_RUNTIME : ROUTE_DIRECT;
}

static inline __attribute__((always_inline)) sgx_status
trace_ecall(__typeof__(sgx_ecall) *real, bool switchless, uint64_t eid, int index,
            const struct sgx_ocall_table *table, void *ms)
{
    if (!real)
        return SGX_ERROR_UNEXPECTED;
    if (!control)
        return real(eid, index, table, ms);

    struct enclave *enclave = enclave_find(eid);
    bool watched = switchless && enclave && enclave->workers == WORKERS_WATCHED;
    enum route route = expected_route(enclave, switchless);
    if (enclave)
        table = enclave_table(enclave, table);

    struct nesting outer = nesting;
    bool outer_missed = worker_thread.ecall_missed;
    struct sight sight = {0};
    if (enclave && enclave->shapes && route != ROUTE_RUNTIME)
        sight = arguments_before(enclave->shapes, EVENT_ECALL, (size_t)index, ms);
    struct event call = {
        .kind = EVENT_ECALL,
        .route = route,
        .depth = saturated(outer.depth),
        .index = saturated((uint32_t)index),
        .enclave = enclave ? enclave->number : 0,
        .site = experiment.untraced ? 0 : site_of(__builtin_frame_address(0), (unsigned)index),
    };
    struct ticket ticket = writer_begin(call);
    nesting = (struct nesting){outer.depth + 1, EVENT_ECALL};
    if (experiment.ecall_ticks && !native_ecall_ticks && enclave && !outer.depth)
        padding_measure(runtime()->sgx_ecall, eid, table);
    worker_thread.ecall_missed = false;

    sgx_status status = real(eid, index, table, ms);

    /* With these statuses the call may never have been offered to a worker. */
    if (watched && worker_thread.ecall_missed)
        route = ROUTE_FALLBACK;
    else if (watched && index >= 0 && status != SGX_ERROR_ENCLAVE_LOST &&
             status != SGX_ERROR_INVALID_ENCLAVE_ID)
        route = ROUTE_WORKER;
    if (route != ROUTE_WORKER && route != ROUTE_UNKNOWN)
        pad_ecall();
    writer_finish(ticket, route, saturated(status));
    if (sight.shape && status == SGX_SUCCESS)
        arguments_after(sight, call, ms);
    worker_thread.ecall_missed = outer_missed;
    nesting = outer;
    return status;
}

sgx_status sgx_ecall(uint64_t eid, int index, const struct sgx_ocall_table *table, void *ms)
{
    return trace_ecall(runtime()->sgx_ecall, false, eid, index, table, ms);
}

sgx_status sgx_ecall_switchless(uint64_t eid, int index, const struct sgx_ocall_table *table,
                                void *ms)
{
    const struct runtime *real = runtime();
    uint16_t row = saturated((uint32_t)index);
    bool direct = experiment.direct_ecalls[row / 8] >> row % 8 & 1;
    return trace_ecall(direct ? real->sgx_ecall : real->sgx_ecall_switchless, !direct, eid, index,
                       table, ms);
}

/* No enclosing ECALL does not prove a worker: the enclave's own pthreads have none either. */
static inline enum route ocall_route(const struct enclave *enclave)
{
    if (nesting.depth)
        return ROUTE_DIRECT;
    if (worker_thread.is[SGX_WORKER_UNTRUSTED])
        return ROUTE_WORKER;
    return enclave && enclave->workers != WORKERS_UNWATCHED ? ROUTE_DIRECT : ROUTE_UNKNOWN;
}

sgx_status on_ocall(void *ms, long unused_2, long unused_3, unsigned thunk)
{
    (void)unused_2;
    (void)unused_3;
    struct ocall_route target = ocall_routes[thunk];
    enum route route = ocall_route(target.enclave);
    if (route == ROUTE_DIRECT)
        pad_ocall();
    struct nesting outer = nesting;
    struct sight sight = {0};
    if (target.enclave && target.enclave->shapes)
        sight = arguments_before(target.enclave->shapes, EVENT_OCALL, target.index, ms);
    struct event call = {
        .kind = EVENT_OCALL,
        .route = route,
        .depth = saturated(outer.depth),
        .index = target.index,
        .enclave = target.number,
    };
    struct ticket ticket = writer_begin(call);
    nesting = (struct nesting){outer.depth + 1, EVENT_OCALL};

    sgx_status status = target.bridge(ms);

    writer_finish(ticket, route, saturated(status));
    if (sight.shape && status == SGX_SUCCESS)
        arguments_after(sight, call, ms);
    nesting = outer;
    return status;
}
