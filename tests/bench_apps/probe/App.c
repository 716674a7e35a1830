/* `app SCENARIO` prints what the runtime did, as lines of a name and a number. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sgx_uswitchless.h>

#include "Enclave_u.h"
#include "host.h"

#define FILE_NAME "enclave.signed.so"
#define OK(call) check(call, #call)
#define TRUSTED SGX_USWITCHLESS_WORKER_TYPE_TRUSTED
#define UNTRUSTED SGX_USWITCHLESS_WORKER_TYPE_UNTRUSTED

/* Generous, so that a worker that has lost its core is waited for. */
#define PATIENT 2000000
#define NEVER UINT64_MAX

static sgx_enclave_id_t eid;
static pthread_t main_thread;
static void (*when_outside)(void);
static int result, constructor_ocalls, ocalls_on_workers;

static _Atomic int events[2][4], events_on_main[2][4];
static const sgx_uswitchless_worker_stats_t *_Atomic live_stats[2];
static sgx_uswitchless_worker_stats_t final_stats[2];

static void show(const char *name, long value)
{
    printf("%s %ld\n", name, value);
}

void exchange(const char *text, int *written, int *both, int *kept)
{
    show("ocall_text", strcmp(text, "hello") == 0);
    show("ocall_out_starts_as", *written);
    *written = 8;
    both[1] += both[0];
    *kept = 0;
}

void fail_loudly(void)
{
    errno = ENOENT;
}

void fail_quietly(void)
{
    errno = ENOENT;
}

void from_constructor(void)
{
    constructor_ocalls++;
}

void outside(void)
{
    when_outside();
}

void outside_allowing(void)
{
    when_outside();
}

int quick_ocall(int value)
{
    ocalls_on_workers += !pthread_equal(pthread_self(), main_thread);
    return value + 1;
}

static void on_event(sgx_uswitchless_worker_type_t type, sgx_uswitchless_worker_event_t event,
                     const sgx_uswitchless_worker_stats_t *stats)
{
    live_stats[type] = stats;
    events_on_main[type][event] += pthread_equal(pthread_self(), main_thread) != 0;
    events[type][event]++;
}

static void create(void)
{
    OK(sgx_create_enclave(FILE_NAME, 1, NULL, NULL, &eid, NULL));
}

static sgx_status_t create_with(uint64_t trusted, uint64_t untrusted, uint64_t before_sleep)
{
    sgx_uswitchless_config_t config = {
        0, untrusted, trusted, PATIENT, before_sleep, {on_event, on_event, on_event, on_event}};
    const void *settings[32] = {[SGX_CREATE_ENCLAVE_EX_SWITCHLESS_BIT_IDX] = &config};
    sgx_status_t status = sgx_create_enclave_ex(FILE_NAME, 1, NULL, NULL, &eid, NULL,
                                                SGX_CREATE_ENCLAVE_EX_SWITCHLESS, settings);
    while (status == SGX_SUCCESS &&
           ((trusted && !live_stats[TRUSTED]) || (untrusted && !live_stats[UNTRUSTED])))
        usleep(100);
    return status;
}

static void destroy_and_show_events(void)
{
    for (int type = 0; type < 2; type++)
        if (live_stats[type])
            final_stats[type] = *live_stats[type];
    OK(sgx_destroy_enclave(eid));

    const char *types[] = {"untrusted", "trusted"}, *names[] = {"start", "idle", "miss", "exit"};
    for (int type = 0; type < 2; type++) {
        printf("%s_processed %" PRIu64 "\n", types[type], final_stats[type].processed);
        printf("%s_missed %" PRIu64 "\n", types[type], final_stats[type].missed);
        for (int event = 0; event < 4; event++) {
            printf("%s_%s %d\n", types[type], names[event], events[type][event]);
            printf("%s_%s_on_main %d\n", types[type], names[event], events_on_main[type][event]);
        }
    }
    show("ocalls_on_workers", ocalls_on_workers);
}

/* Any one call may fall back, so this goes on until a worker has served one more. */
static int call_until_served(int type)
{
    uint64_t before = live_stats[type]->processed;
    int calls = 0;
    while (live_stats[type]->processed == before) {
        require(++calls < 1000, "no worker ever served a call");
        OK((type == TRUSTED ? quick : quick_out)(eid, &result, calls));
        require(result == calls + 1, "wrong result");
    }
    return calls;
}

static void ecall_copies(void)
{
    create();
    uint8_t bytes[] = {1, 2, 3};
    OK(in_buffer(eid, &result, bytes, sizeof bytes));
    show("in_seen", result);
    show("in_after", bytes[2]);

    int ints[] = {1, 2, 3};
    OK(out_buffer(eid, &result, ints, 2));
    show("out_seen", result);
    show("out_after", ints[0] * 100 + ints[1] * 10 + ints[2]);

    int square[2][2] = {{1, 2}, {3, 4}};
    OK(in_out_array(eid, square));
    show("array_after", square[1][1]);

    char text[] = "hello";
    OK(shorten(eid, text));
    show("string_copied_to_its_new_end", memcmp(text, "he\0lo", sizeof text) == 0);

    OK(unchecked(eid, &result, ints));
    show("sides_told_apart", result);
    show("unchecked_after", ints[0]);

    OK(typed(eid, &result, &(point){10, {0, 20}}, GREEN));
    show("typed", result);
}

static void odd_buffers(void)
{
    create();
    int ints[2] = {0};
    OK(in_buffer(eid, &result, NULL, 3));
    show("null", result);
    OK(in_buffer(eid, &result, (uint8_t *)ints, 0));
    show("empty", result);
    show("ragged", sized_ints(eid, &result, ints, 5));
    show("overflowing", out_buffer(eid, &result, ints, SIZE_MAX / 2));
    static uint8_t huge[9 << 20];
    show("larger_than_heap", in_buffer(eid, &result, huge, sizeof huge));
    OK(pass_host_memory_out(eid, &result, ints));
    show("host_memory_in_ocall", result);
}

static void ocall_copies(void)
{
    create();
    OK(copy_through_ocalls(eid, &result));
    show("after", result);
}

static void errnos(void)
{
    create();
    OK(read_errno(eid, &result, 1));
    show("propagated", result);
    OK(read_errno(eid, &result, 0));
    show("not_propagated", result);
}

static void heap(void)
{
    create();
    OK(fill_heap(eid, &result, 500));
    show("small_blocks_mib", result);
    OK(fill_heap(eid, &result, 7 << 20));
    show("large_block_mib", result);
}

static void library(void)
{
    create();
    OK(use_library(eid, &result));
    show("cpuid", result);
}

static void instances(void)
{
    create();
    sgx_enclave_id_t first = eid;
    create();
    show("constructors_at_creation", constructor_ocalls);
    OK(next(first, &result));
    OK(next(first, &result));
    show("first", result);
    OK(next(eid, &result));
    show("second", result);
    OK(constructed(first, &result));
    show("constructor_runs", result);
    OK(sgx_destroy_enclave(first));
    show("destroyed", next(first, &result));
    show("destroyed_twice", sgx_destroy_enclave(first));
    show("survivor", next(eid, &result));
}

static void forked(void)
{
    create();
    OK(next(eid, &result));
    if (fork() == 0) {
        show("inherited", next(eid, &result));
        create();
        show("its_own", next(eid, &result));
        return;
    }
    wait(NULL);
    show("parent", next(eid, &result));
}

static void bad_requests(void)
{
    const void *none[32] = {0};
    show("missing", sgx_create_enclave("absent.so", 1, NULL, NULL, &eid, NULL));
    show("not_elf", sgx_create_enclave("Makefile", 1, NULL, NULL, &eid, NULL));
    show("unsigned", sgx_create_enclave("enclave.so", 1, NULL, NULL, &eid, NULL));
    show("bit_without_config", sgx_create_enclave_ex(FILE_NAME, 1, NULL, NULL, &eid, NULL,
                                                     SGX_CREATE_ENCLAVE_EX_SWITCHLESS, none));
    show("no_workers", create_with(0, 0, 0));
    create();
    OK(next(eid, &result));
    show("unknown_index", sgx_ecall(eid, 1000, NULL, NULL));
}

static void call_back_in(void)
{
    static int round;
    show(round ? "private_when_allowed" : "private_when_not_allowed", hidden(eid, &result));
    show(round++ ? "public_when_not_listed" : "public_when_no_list", next(eid, &result));
}

static void nesting(void)
{
    create();
    show("private_from_the_top", hidden(eid, &result));
    when_outside = call_back_in;
    OK(go_out(eid, 0));
    OK(go_out(eid, 1));
}

static void *go_deeper(void *unused)
{
    static int depth;
    depth++;
    sgx_status_t status = go_out(eid, 1);
    if (status != SGX_SUCCESS) {
        show("threads_inside", depth - 1);
        show("one_more", status);
    }
    return unused;
}

static void hold_tcs_and_add_a_thread(void)
{
    OK(hidden(eid, &result)); /* nested, so it needs no TCS */
    pthread_t thread;
    pthread_create(&thread, NULL, go_deeper, NULL);
    pthread_join(thread, NULL);
}

static void tcs(void)
{
    create();
    when_outside = hold_tcs_and_add_a_thread;
    go_deeper(NULL);
}

static void tcs_with_worker(void)
{
    OK(create_with(1, 0, NEVER));
    call_until_served(TRUSTED);
    when_outside = hold_tcs_and_add_a_thread;
    go_deeper(NULL);
    OK(sgx_destroy_enclave(eid));
}

static void served(void)
{
    OK(create_with(1, 1, 1000));
    for (int type = 0; type < 2; type++) {
        int calls = call_until_served(type), idle = events[type][SGX_USWITCHLESS_WORKER_EVENT_IDLE];
        for (int waited = 0; idle == 0 && waited < 20000; waited++) {
            usleep(1000);
            idle = events[type][SGX_USWITCHLESS_WORKER_EVENT_IDLE];
        }
        usleep(1000);
        show(type == TRUSTED ? "trusted_calls" : "untrusted_calls",
             calls + call_until_served(type));
    }
    destroy_and_show_events();
}

static void call_both_kinds(void)
{
    for (int i = 0; i < 3; i++) {
        OK(quick(eid, &result, i));
        OK(quick_out(eid, &result, result));
        require(result == i + 2, "wrong result");
    }
    destroy_and_show_events();
}

static void no_trusted_worker(void)
{
    OK(create_with(0, 1, 0));
    call_both_kinds();
}

static void no_untrusted_worker(void)
{
    OK(create_with(1, 0, 0));
    call_both_kinds();
}

static void no_config(void)
{
    create();
    call_both_kinds();
}

static void both_workers(void)
{
    sgx_status_t status = create_with(1, 1, 0);
    show("created", status);
    if (status == SGX_SUCCESS)
        call_both_kinds();
}

static void private_on_worker(void)
{
    OK(create_with(1, 0, NEVER));
    call_until_served(TRUSTED);
    uint64_t before = live_stats[TRUSTED]->processed;
    sgx_status_t status = SGX_SUCCESS;
    for (int i = 0; i < 1000 && live_stats[TRUSTED]->processed == before; i++)
        status = quick_hidden(eid, &result);
    show("served", (long)(live_stats[TRUSTED]->processed - before));
    show("status", status);
    OK(sgx_destroy_enclave(eid));
}

static void label(void)
{
    show("emulator", dlsym(RTLD_DEFAULT, "sgx_emulator_version") != NULL);
}

#define SCENARIO(function) {#function, function}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(ecall_copies),
        SCENARIO(odd_buffers),
        SCENARIO(ocall_copies),
        SCENARIO(errnos),
        SCENARIO(heap),
        SCENARIO(library),
        SCENARIO(instances),
        SCENARIO(bad_requests),
        SCENARIO(nesting),
        SCENARIO(tcs),
        SCENARIO(tcs_with_worker),
        SCENARIO(served),
        SCENARIO(no_trusted_worker),
        SCENARIO(no_untrusted_worker),
        SCENARIO(no_config),
        SCENARIO(both_workers),
        SCENARIO(private_on_worker),
        SCENARIO(forked),
        SCENARIO(label),
    };
    main_thread = pthread_self();
    for (size_t i = 0; argc == 2 && i < LENGTH(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
