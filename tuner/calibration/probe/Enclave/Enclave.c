#include "Enclave_t.h"

void ecall_empty(void)
{
}

void ecall_served(void)
{
}

void ecall_copy(const uint8_t *buffer, size_t size)
{
    (void)buffer;
    (void)size;
}

sgx_status_t ecall_drive(int switchless, int count)
{
    sgx_status_t status = SGX_SUCCESS;
    for (int i = 0; i < count && status == SGX_SUCCESS; i++)
        status = switchless ? ocall_served() : ocall_empty();
    return status;
}
