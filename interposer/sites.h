/* Numbers the places from which the application makes ECALLs. */
#pragma once

#include <stdint.h>

/* `frame` is the frame pointer of sgx_ecall or its twin. 0 means that the site is unknown. */
uint16_t site_of(void *const *frame);
