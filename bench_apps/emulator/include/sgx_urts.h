/* Creates and destroys enclaves. */
#ifndef EMU_SGX_URTS_H
#define EMU_SGX_URTS_H

#include <stddef.h>

#include "sgx_eid.h"
#include "sgx_error.h"

#if defined(NDEBUG) && !defined(EDEBUG)
#define SGX_DEBUG_FLAG 0
#else
#define SGX_DEBUG_FLAG 1
#endif

#define MAX_EX_FEATURES_COUNT 32
#define SGX_CREATE_ENCLAVE_EX_SWITCHLESS_BIT_IDX 1
#define SGX_CREATE_ENCLAVE_EX_SWITCHLESS (1 << SGX_CREATE_ENCLAVE_EX_SWITCHLESS_BIT_IDX)

typedef uint8_t sgx_launch_token_t[1024];

typedef struct {
    struct {
        uint64_t flags, xfrm;
    } secs_attr;
    uint32_t misc_select;
} sgx_misc_attribute_t;

sgx_status_t sgx_create_enclave(const char *path, int debug, sgx_launch_token_t *token,
                                int *token_updated, sgx_enclave_id_t *eid,
                                sgx_misc_attribute_t *attributes);
sgx_status_t sgx_create_enclave_ex(const char *path, int debug, sgx_launch_token_t *token,
                                   int *token_updated, sgx_enclave_id_t *eid,
                                   sgx_misc_attribute_t *attributes, uint32_t features,
                                   const void *settings[MAX_EX_FEATURES_COUNT]);
sgx_status_t sgx_create_enclave_from_buffer_ex(uint8_t *file, size_t size, int debug,
                                               sgx_enclave_id_t *eid,
                                               sgx_misc_attribute_t *attributes, uint32_t features,
                                               const void *settings[MAX_EX_FEATURES_COUNT]);
sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t eid);

#endif
