"""The emulator behaves as Intel's SDK does: one program, and the same expectations of both."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import Sdk, make, replace_in, run, write_project

SOURCES = Path(__file__).parent / "probe"
TCS = 3

UNEXPECTED, INVALID_PARAMETER, OUT_OF_MEMORY, LOST = 0x1, 0x2, 0x3, 0x4
INVALID_FUNCTION, OUT_OF_TCS, NOT_ALLOWED = 0x1001, 0x1003, 0x1007
INVALID_ENCLAVE, INVALID_ID, INVALID_METADATA, FILE_ACCESS = 0x2001, 0x2002, 0x2009, 0x200F


@pytest.fixture(scope="module")
def probe(sdk: Sdk, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = write_project(
        tmp_path_factory.mktemp("probe"),
        edl=(SOURCES / "Enclave.edl").read_text(),
        enclave=(SOURCES / "Enclave.c").read_text(),
        app=(SOURCES / "App.c").read_text(),
        tcs=TCS,
        switchless=True,
    )
    replace_in(folder / "Makefile", "-lpthread", "-lpthread -ldl")
    make(sdk, folder)
    return folder


@pytest.fixture
def own_probe(probe: Path, tmp_path: Path) -> Path:
    return shutil.copytree(probe, tmp_path / "probe")


def observe(sdk: Sdk, folder: Path, scenario: str) -> dict[str, int]:
    result = run(sdk, folder, "./app", scenario)
    assert result.returncode == 0, result.stderr
    return {name: int(value) for name, value in map(str.split, result.stdout.splitlines())}


def test_ecall_pointers_are_copied_only_in_the_directions_declared(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "ecall_copies") == {
        "in_seen": 3,
        "in_after": 3,
        "out_seen": 0,
        "out_after": 93,
        "array_after": 5,
        "string_copied_to_its_new_end": 1,
        "sides_told_apart": 1,
        "unchecked_after": 5,
        "typed": 34,
    }


def test_ocall_pointers_are_copied_only_in_the_directions_declared(sdk: Sdk, probe: Path) -> None:
    expected = {"ocall_text": 1, "ocall_out_starts_as": 0, "after": 8334}
    assert observe(sdk, probe, "ocall_copies") == expected


def test_odd_buffers_become_null_or_are_refused(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "odd_buffers") == {
        "null": -1,
        "empty": -1,
        "ragged": INVALID_PARAMETER,
        "overflowing": INVALID_PARAMETER,
        "larger_than_heap": OUT_OF_MEMORY,
        "host_memory_in_ocall": INVALID_PARAMETER,
    }


def test_errno_enters_the_enclave_only_when_propagated(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "errnos") == {"propagated": 2, "not_propagated": 0}


def test_the_heap_has_its_configured_size_and_is_whole_once_freed(sdk: Sdk, probe: Path) -> None:
    expected = {"small_blocks_mib": 7, "large_block_mib": 7}
    assert observe(sdk, probe, "heap") == expected


def test_the_runtime_serves_the_trusted_librarys_ocalls(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "library") == {"cpuid": 1}


def test_enclaves_from_one_file_have_their_own_state_and_life(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "instances") == {
        "constructors_at_creation": 0,
        "first": 2,
        "second": 1,
        "constructor_runs": 1,
        "destroyed": INVALID_ID,
        "destroyed_twice": INVALID_ID,
        "survivor": 0,
    }


def test_a_forked_child_loses_its_parents_enclave(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "forked") == {"inherited": LOST, "its_own": 0, "parent": 0}


def test_bad_requests_get_the_sdks_statuses(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "bad_requests") == {
        "missing": FILE_ACCESS,
        "not_elf": INVALID_ENCLAVE,
        "unsigned": INVALID_METADATA,
        "bit_without_config": INVALID_PARAMETER,
        "no_workers": INVALID_PARAMETER,
        "unknown_index": INVALID_FUNCTION,
    }


def test_an_ocall_can_call_back_only_what_it_allows(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "nesting") == {
        "private_from_the_top": NOT_ALLOWED,
        "private_when_not_allowed": NOT_ALLOWED,
        "public_when_no_list": NOT_ALLOWED,
        "private_when_allowed": 0,
        "public_when_not_listed": NOT_ALLOWED,
    }


def test_no_more_threads_enter_than_there_are_tcs(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "tcs") == {"threads_inside": TCS, "one_more": OUT_OF_TCS}


def test_a_trusted_worker_holds_a_tcs(sdk: Sdk, probe: Path) -> None:
    expected = {"threads_inside": TCS - 1, "one_more": OUT_OF_TCS}
    assert observe(sdk, probe, "tcs_with_worker") == expected


@pytest.mark.parametrize("pool", ["trusted", "untrusted"])
def test_workers_serve_sleep_wake_and_report_on_their_own_threads(
    sdk: Sdk, probe: Path, pool: str
) -> None:
    seen = observe(sdk, probe, "served")
    assert seen[f"{pool}_processed"] == seen["ocalls_on_workers"] == 2
    assert seen[f"{pool}_missed"] == seen[f"{pool}_miss"] == seen[f"{pool}_calls"] - 2
    assert seen[f"{pool}_start"] == seen[f"{pool}_exit"] == 1
    assert seen[f"{pool}_idle"] >= 1
    assert [seen[f"{pool}_{event}_on_main"] for event in ("start", "idle", "exit")] == [0, 0, 0]


@pytest.mark.parametrize("pool", ["trusted", "untrusted"])
def test_a_fallback_is_reported_on_the_callers_thread(sdk: Sdk, probe: Path, pool: str) -> None:
    seen = observe(sdk, probe, f"no_{pool}_worker")
    assert seen[f"{pool}_processed"] == 0
    assert seen[f"{pool}_missed"] == seen[f"{pool}_miss"] == seen[f"{pool}_miss_on_main"] == 3


def test_without_a_configuration_calls_stay_ordinary(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "no_config")["ocalls_on_workers"] == 0


def test_a_worker_refuses_a_private_ecall(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "private_on_worker") == {"served": 1, "status": NOT_ALLOWED}


def test_creation_fails_unless_the_library_is_linked_whole(sdk: Sdk, own_probe: Path) -> None:
    replace_in(own_probe / "Makefile", "-Wl,--whole-archive -lsgx_uswitchless", "-lsgx_uswitchless")
    (own_probe / "app").unlink()
    make(sdk, own_probe, "app")
    assert observe(sdk, own_probe, "both_workers") == {"created": UNEXPECTED}


def test_the_enclave_does_not_link_without_its_library(sdk: Sdk, own_probe: Path) -> None:
    replace_in(own_probe / "Makefile", "-lsgx_tswitchless", "")
    (own_probe / "enclave.so").unlink()
    result = run(sdk, own_probe, "make", "enclave.so")
    assert result.returncode != 0
    assert "sgx_ocall_switchless" in result.stderr


def test_a_stale_enclave_works_but_no_worker_serves_it(sdk: Sdk, own_probe: Path) -> None:
    edl = own_probe / "Enclave/Enclave.edl"
    replace_in(edl, " transition_using_threads", "")
    replace_in(edl, 'from "sgx_tswitchless.edl" import *;', "")
    replace_in(own_probe / "Makefile", "-lsgx_tswitchless", "")
    make(sdk, own_probe, "enclave.signed.so")

    seen = observe(sdk, own_probe, "both_workers")
    assert (seen["trusted_processed"], seen["trusted_missed"]) == (0, 3)
    assert (seen["untrusted_processed"], seen["untrusted_missed"]) == (0, 0)


@pytest.fixture(scope="module")
def spy(sdk: Sdk, tmp_path_factory: pytest.TempPathFactory) -> Path:
    library = tmp_path_factory.mktemp("spy") / "spy.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{sdk.folder}/include"]
    subprocess.run(["cc", *flags, SOURCES / "spy.c", "-ldl", "-o", library], check=True)
    return library


def spy_on(sdk: Sdk, probe: Path, spy: Path, scenario: str) -> list[str]:
    result = run(sdk, probe, "env", f"LD_PRELOAD={spy}", "./app", scenario)
    assert result.returncode == 0, result.stderr
    return result.stderr.splitlines()


# By their indices in probe/Enclave.edl.
QUICK, QUICK_OUT = "main switchless 16 depth 0", "main ecall 18 depth 0"
INIT, WORKER_LOOP = "main ecall 19 depth 1", "worker ecall 20 depth 0"
OCALL, OCALL_ON_WORKER = "main ocall 6 depth 1", "worker ocall 6 depth 0"


def test_an_interposer_sees_each_call_once_and_its_first_table_is_kept(
    sdk: Sdk, probe: Path, spy: Path
) -> None:
    assert spy_on(sdk, probe, spy, "no_config") == [QUICK, QUICK_OUT, OCALL] * 3


def test_an_interposer_sees_the_workers_own_calls(sdk: Sdk, probe: Path, spy: Path) -> None:
    seen = spy_on(sdk, probe, spy, "served")
    assert seen[:3] == ["main create_ex 2 depth 0", QUICK_OUT, INIT]
    assert set(seen[3:]) - {OCALL} == {QUICK, QUICK_OUT, WORKER_LOOP, OCALL_ON_WORKER}


def test_only_the_emulator_exports_its_label(sdk: Sdk, probe: Path) -> None:
    assert observe(sdk, probe, "label") == {"emulator": int(sdk.mode == "emulator")}


@pytest.mark.parametrize(
    ("binary", "symbols"),
    [
        ("app", {"ocall_table_Enclave", "Enclave_exchange", "Enclave_sgx_oc_cpuidex"}),
        ("enclave.signed.so", {"g_ecall_table", "sgx_quick", "sgx_sl_init_switchless"}),
    ],
)
def test_tables_and_bridges_have_the_sdks_names(
    sdk: Sdk, probe: Path, binary: str, symbols: set[str]
) -> None:
    assert symbols <= set(run(sdk, probe, "nm", binary).stdout.split())
