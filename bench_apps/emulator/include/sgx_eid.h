/* Names a loaded enclave. */
#ifndef EMU_SGX_EID_H
#define EMU_SGX_EID_H

#include <stdint.h>

typedef uint64_t sgx_enclave_id_t;

#endif
