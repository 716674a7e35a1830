"""Finds the cheapest place for a function's probe, which can cost a tenth of the first."""

import re

PROLOGUE_BYTES = 64

# Whole instructions, none of which moves the stack pointer: a return probe relies on it.
_KEEPS_ARGUMENTS = rb"\xf3\x0f\x1e\xfa|\x45\x31\xc0|\x41\xb8...."  # endbr64, or sets %r8d
_MODRM_FROM_RDI = rb"[\x07\x0f\x17\x1f\x37\x3f]|[\x47\x4f\x57\x5f\x77\x7f]."
_LOADS_ARGUMENT = rb"[\x44\x48\x4c]?\x8b(?:%s)" % _MODRM_FROM_RDI
_EMULATED = rb"\x41?[\x50-\x57]|[\xe9\xeb]"  # push or jmp

_OF_RUNTIME, _OF_BRIDGE = (
    re.compile(rb"(?:%s)*(?=%s)" % (skipped, _EMULATED), re.DOTALL)
    for skipped in (_KEEPS_ARGUMENTS, _KEEPS_ARGUMENTS + b"|" + _LOADS_ARGUMENT)
)


def emulated_offset(code: bytes, needs_arguments: bool) -> int | None:
    """Of an instruction that every call reaches, and that the kernel need not single-step."""
    match = (_OF_RUNTIME if needs_arguments else _OF_BRIDGE).match(code)
    return match.end() if match else None
