#include <stdlib.h>

#include "Enclave_t.h"
#include "work.h"

uint64_t ecall_work(uint64_t state, uint64_t work_ns, uint64_t block_us, uint8_t *buffer,
                    size_t size)
{
    if (block_us > 0 && ocall_sleep(block_us) != SGX_SUCCESS)
        abort();
    return work(state, work_ns, buffer, size);
}

sgx_status_t ecall_drive(uint64_t *state, uint64_t *calls, uint64_t count, uint64_t work_ns,
                         uint64_t gap_ns, size_t size)
{
    uint8_t *buffer = size > 0 ? calloc(size, 1) : NULL;
    if (size > 0 && !buffer)
        return SGX_ERROR_OUT_OF_MEMORY;

    sgx_status_t status = SGX_SUCCESS;
    for (; *calls < count && status == SGX_SUCCESS; ++*calls) {
        status = ocall_work(state, *state, work_ns, buffer, size);
        *state = compute(*state, gap_ns);
    }
    free(buffer);
    return status;
}
