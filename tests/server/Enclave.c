#include "Enclave_t.h"

#if __has_include(<sgx_thread.h>)
#include <sgx_thread.h>
static sgx_thread_mutex_t mutex = SGX_THREAD_MUTEX_INITIALIZER;

void contend(void)
{
    sgx_thread_mutex_lock(&mutex);
    ocall_nap();
    sgx_thread_mutex_unlock(&mutex);
}
#else
void contend(void)
{
}
#endif

uint64_t step(uint64_t value)
{
    return ocall_double(&value, value) == SGX_SUCCESS ? value + 1 : 0;
}

void stay(void)
{
    for (int go_on = 1; go_on;)
        ocall_poll(&go_on);
}

void reenter(void)
{
    ocall_back();
}

void inner(void)
{
}

void spare(void)
{
}

void act(int what)
{
    what == 'n' ? ocall_nap() : what == 's' ? ocall_spin() : ocall_touch();
}

void copy(const void *data, size_t size)
{
    (void)data;
    (void)size;
}
