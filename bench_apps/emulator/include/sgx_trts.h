/* Tells an enclave which memory is its own. */
#ifndef EMU_SGX_TRTS_H
#define EMU_SGX_TRTS_H

#include <stddef.h>

#include "sgx_error.h"

int sgx_is_within_enclave(const void *start, size_t size);
int sgx_is_outside_enclave(const void *start, size_t size);
int sgx_is_enclave_crashed(void);

#endif
