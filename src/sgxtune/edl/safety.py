"""Calls on which edger8r accepts `transition_using_threads`, but which then break."""

from sgxtune.edl.model import Call

# The trusted mutexes, condition variables and pthreads are built on these.
SYNCHRONISATION_OCALLS = frozenset(
    {
        "sgx_thread_wait_untrusted_event_ocall",
        "sgx_thread_set_untrusted_event_ocall",
        "sgx_thread_setwait_untrusted_events_ocall",
        "sgx_thread_set_multiple_untrusted_events_ocall",
        "pthread_wait_timeout_ocall",
        "pthread_create_ocall",
        "pthread_wakeup_ocall",
    }
)
SWITCHLESS_ECALLS = frozenset({"sl_init_switchless", "sl_run_switchless_tworker"})
HOT_INFIX = "_sgxtune_hot_"  # after the EDL's name, so that one host can have several
BUNDLE_PREFIXES = ("ecall_bundle_", "ocall_bundle_")  # of the calls that `apply` generates


def is_runtime_call(name: str) -> bool:
    """Whether it runs the workers, the SDK's or the hot channel's."""
    return name in SWITCHLESS_ECALLS or HOT_INFIX in name


def why_unsafe(call: Call) -> str | None:
    """Why `call` must not be made switchless, or None if its declaration allows it."""
    if call.private:
        return "it is a private ECALL, and trusted workers serve only public ones"
    if call.allow:
        return "it has an allow list, and its nested ECALLs would be root calls on a worker thread"
    if call.name in SYNCHRONISATION_OCALLS:
        return "the SDK synchronises threads with it, and a blocked worker can deadlock the enclave"
    if is_runtime_call(call.name):
        return "it starts the switchless workers, or runs them"
    return None
