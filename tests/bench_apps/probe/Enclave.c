#include <errno.h>
#include <string.h>

#include <sgx_trts.h>

#include "Enclave_t.h"

static int counter, constructor_runs;

__attribute__((constructor)) static void construct(void)
{
    constructor_runs += from_constructor() == SGX_SUCCESS;
}

int in_buffer(uint8_t *data, size_t size)
{
    if (!data)
        return -1;
    int last = data[size - 1];
    memset(data, 0, size);
    return sgx_is_within_enclave(data, size) ? last : -2;
}

int out_buffer(int *data, size_t count)
{
    int seen = data[0];
    data[count - 1] = 9;
    return seen;
}

int sized_ints(const int *data, size_t size)
{
    return data[size / sizeof *data - 1];
}

void in_out_array(int data[2][2])
{
    data[1][1] += data[0][0];
}

void shorten(char *text)
{
    text[2] = '\0';
    text[3] = '!';
}

int unchecked(int *data)
{
    int local = 0;
    *data = 5;
    return sgx_is_outside_enclave(data, sizeof *data) && !sgx_is_within_enclave(data, 1) &&
           sgx_is_within_enclave(&local, sizeof local) && !sgx_is_outside_enclave(&counter, 1);
}

int typed(const struct point *point, enum colour colour)
{
    return point->x + point->y[1] + (int)colour;
}

int copy_through_ocalls(void)
{
    int written = 7, both[3] = {1, 2, 3}, kept = 4;
    exchange("hello", &written, both, &kept);
    return written * 1000 + both[1] * 100 + both[2] * 10 + kept;
}

int pass_host_memory_out(int *data)
{
    return exchange("", data, NULL, NULL);
}

int read_errno(int propagate)
{
    errno = 0;
    propagate ? fail_loudly() : fail_quietly();
    return errno;
}

/* In megabytes. What is freed here must be whole again for the next call. */
int fill_heap(size_t size)
{
    void **last = NULL;
    size_t total = 0;
    for (void **block; (block = malloc(size)); last = block, total += size)
        *block = last;
    while (last) {
        void **previous = *last;
        free(last);
        last = previous;
    }
    return (int)(total >> 20);
}

int use_library(void)
{
    int registers[4] = {0};
    sgx_oc_cpuidex(registers, 0, 0);
    return registers[0] > 0;
}

int next(void)
{
    return ++counter;
}

int constructed(void)
{
    return constructor_runs;
}

void go_out(int allowing)
{
    allowing ? outside_allowing() : outside();
}

int hidden(void)
{
    return 42;
}

int quick(int value)
{
    return value + 1;
}

int quick_hidden(void)
{
    return 42;
}

int quick_out(int value)
{
    return quick_ocall(&value, value) == SGX_SUCCESS ? value : -1;
}
