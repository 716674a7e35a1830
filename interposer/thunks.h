/*
 * The runtime calls OCALL bridges and worker callbacks with no argument of ours. Each thunk
 * passes its own number on as a fourth argument. They are assembled ahead of time, because a
 * hardened system may forbid making memory executable.
 */
#pragma once

#include "sgx.h"

#define THUNK_BYTES 16
#define OCALL_THUNKS 32768
#define WORKER_THUNKS 1024

extern const char ocall_thunks[], worker_thunks[];

sgx_status on_ocall(void *ms, long unused_2, long unused_3, unsigned thunk);
void on_worker_event(int type, int event, const struct sgx_worker_stats *stats, unsigned thunk);
