#include "thunks.h"

#ifndef __x86_64__
#error "SGX applications, and so this library, are x86-64 only"
#endif

__asm__(".macro thunks name, count, bytes, target\n"
        ".pushsection .text\n"
        ".globl \\name\n"
        ".hidden \\name\n"
        ".balign \\bytes\n"
        "\\name:\n"
        ".set .Lnumber, 0\n"
        ".rept \\count\n"
        "endbr64\n"
        "movl $.Lnumber, %ecx\n"
        "jmp \\target\n"
        ".balign \\bytes\n"
        ".set .Lnumber, .Lnumber + 1\n"
        ".endr\n"
        ".popsection\n"
        ".endm\n");

#define TEXT(...) #__VA_ARGS__
#define THUNKS(...) __asm__("thunks " TEXT(__VA_ARGS__))

THUNKS(ocall_thunks, OCALL_THUNKS, THUNK_BYTES, on_ocall);
THUNKS(worker_thunks, WORKER_THUNKS, THUNK_BYTES, on_worker_event);

/* dlsym's answer depends on who calls it, so it must be reached by a jump, never by a call. */
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, @function\n"
        "dlsym:\n"
        ".cfi_startproc\n"
        "endbr64\n"
        "subq $24, %rsp\n"
        ".cfi_adjust_cfa_offset 24\n"
        "movq %rdi, (%rsp)\n"
        "movq %rsi, 8(%rsp)\n"
        "call choose_dlsym\n"
        "movq (%rsp), %rdi\n"
        "movq 8(%rsp), %rsi\n"
        "addq $24, %rsp\n"
        ".cfi_adjust_cfa_offset -24\n"
        "jmp *%rax\n"
        ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection\n");
