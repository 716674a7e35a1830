/* Drives the store with random puts and gets, and keeps its write-ahead log. */
#include <unistd.h>

#include "Enclave_u.h"
#include "host.h"

#define MAX_VALUE 256

static sgx_enclave_id_t enclave;
static FILE *log_file;
static uint64_t log_size;
static struct {
    uint64_t open, put, get, close;
    uint64_t log_open, log_read, log_append, log_size, log_sync, log_close, clock;
} calls;

int ocall_log_open(const char *path)
{
    calls.log_open++;
    log_file = *path ? fopen(path, "a+b") : tmpfile();
    return log_file ? fseek(log_file, 0, SEEK_SET) : -1;
}

int ocall_log_read(void *data, size_t size)
{
    calls.log_read++;
    size_t got = fread(data, 1, size, log_file);
    log_size += got;
    return ferror(log_file) ? -1 : (int)got;
}

int ocall_log_append(const void *data, size_t size)
{
    calls.log_append++;
    log_size += size;
    return fwrite(data, 1, size, log_file) == size ? 0 : -1;
}

uint64_t ocall_log_size(void)
{
    calls.log_size++;
    return log_size;
}

int ocall_log_sync(void)
{
    calls.log_sync++;
    return fflush(log_file) == 0 ? fdatasync(fileno(log_file)) : -1;
}

int ocall_log_close(void)
{
    calls.log_close++;
    return fclose(log_file);
}

uint64_t ocall_clock(void)
{
    calls.clock++;
    return now_ns();
}

static void put(uint64_t key, uint64_t *seed)
{
    uint64_t value[8];
    size_t words = 2 + next_random(seed) % (LENGTH(value) - 1);
    for (size_t i = 0; i < words; i++)
        value[i] = next_random(seed);

    int result;
    calls.put++;
    check(ecall_put(enclave, &result, key, (const uint8_t *)value, words * sizeof *value),
          "ecall_put");
    require(result == 0, "cannot store a value");
}

static uint64_t get(uint64_t key)
{
    uint64_t value[MAX_VALUE / sizeof(uint64_t)];
    int size;
    calls.get++;
    check(ecall_get(enclave, &size, key, (uint8_t *)value, sizeof value), "ecall_get");
    require(size >= 0, "cannot fetch a value");
    return size > 0 ? value[0] + (uint64_t)size : 0;
}

static void print_counts(void)
{
    print_calls("ecall_open", calls.open);
    print_calls("ecall_put", calls.put);
    print_calls("ecall_get", calls.get);
    print_calls("ecall_close", calls.close);
    print_calls("ocall_log_open", calls.log_open);
    print_calls("ocall_log_read", calls.log_read);
    print_calls("ocall_log_append", calls.log_append);
    print_calls("ocall_log_size", calls.log_size);
    print_calls("ocall_log_sync", calls.log_sync);
    print_calls("ocall_log_close", calls.log_close);
    print_calls("ocall_clock", calls.clock);
}

int main(int argc, char **argv)
{
    (void)argc;
    uint64_t count = 60000, keys = 10000, put_percent = 75, sync_every = 10000;
    const char *log_path = "";
    const struct option options[] = {
        {"--count", "operations", &count, 1, UINT32_MAX, NULL},
        {"--keys", "distinct keys", &keys, 1, 50000, NULL},
        {"--put-percent", "share of puts; the rest are gets", &put_percent, 0, 100, NULL},
        {"--sync-every", "puts between syncs", &sync_every, 1, UINT32_MAX, NULL},
        {"--log", "a log to replay and extend, instead of a temporary one", .text = &log_path},
    };
    parse_options(argv, options, LENGTH(options));

    check(sgx_create_enclave(enclave_path(argv[0]), SGX_DEBUG_FLAG, NULL, NULL, &enclave, NULL),
          "sgx_create_enclave");
    int replayed;
    calls.open++;
    check(ecall_open(enclave, &replayed, log_path, sync_every), "ecall_open");
    require(replayed >= 0, "the log is unreadable or damaged");

    uint64_t seed = 1, checksum = 0, start_ns = now_ns();
    for (uint64_t i = 0; i < count; i++) {
        uint64_t key = next_random(&seed) % keys;
        if (next_random(&seed) % 100 < put_percent)
            put(key, &seed);
        else
            checksum = fold(checksum, get(key));
    }
    uint64_t elapsed_ns = now_ns() - start_ns;

    int result;
    uint64_t digest;
    calls.close++;
    check(ecall_close(enclave, &result, &digest), "ecall_close");
    require(result == 0, "cannot close the log");
    check(sgx_destroy_enclave(enclave), "sgx_destroy_enclave");

    printf("checksum %016" PRIx64 "\n", fold(checksum, digest));
    printf("replayed %d\n", replayed);
    print_counts();
    fprintf(stderr, "operations_per_second %.0f\n", 1e9 * (double)count / (double)elapsed_ns);
    return 0;
}
