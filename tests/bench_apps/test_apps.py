"""The bench applications do the same work on both runtimes, and count it rightly."""

import shutil
from collections.abc import Callable
from pathlib import Path

import pytest
from support import Sdk, make, own_counts, replace_in, run

from sgxtune.bench_apps.projects import APPS, copy_app
from sgxtune.edl.reader import read_interface
from sgxtune.errors import SgxtuneError

BuiltApp = Callable[[str], Path]

RUNS = [
    "micro --count 500 --size 100 --gap-ns 50 --threads 3",
    "micro --count 500 --size 100 --gap-ns 50 --threads 3 --call ocall",
    "kvstore --count 5000 --keys 300",
    "middlebox --count 100",
    "flowtable --count 2000 --capacity 64",
]


def output(sdk: Sdk, folder: Path, *args: str) -> str:
    result = run(sdk, folder, "./app", *args)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("command", RUNS)
def test_output_is_the_same_on_both_runtimes(
    emulator_sdk: Sdk, intel_sdk: Sdk, built_app_on: Callable[[Sdk, str], Path], command: str
) -> None:
    name, *args = command.split()
    emulated, real = (output(s, built_app_on(s, name), *args) for s in (emulator_sdk, intel_sdk))
    assert emulated.startswith("checksum ")
    assert emulated == real


@pytest.mark.parametrize("name", APPS)
def test_every_declared_call_is_counted(sdk: Sdk, built_app: BuiltApp, name: str) -> None:
    folder = built_app(name)
    declared = [call.name for call in read_interface(folder / "Enclave/Enclave.edl").calls]
    assert list(own_counts(output(sdk, folder, "--count", "50"))) == declared


@pytest.mark.parametrize("name", APPS)
def test_the_checksum_depends_on_the_work(sdk: Sdk, built_app: BuiltApp, name: str) -> None:
    first, second = (output(sdk, built_app(name), "--count", n).split()[1] for n in ("50", "60"))
    assert first != second


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("ecall", {"ecall_work": 20, "ecall_drive": 0, "ocall_work": 0, "ocall_sleep": 20}),
        ("ocall", {"ecall_work": 0, "ecall_drive": 2, "ocall_work": 20, "ocall_sleep": 0}),
    ],
)
def test_micro_makes_the_calls_asked_for(
    sdk: Sdk, built_app: BuiltApp, call: str, expected: dict[str, int]
) -> None:
    args = ["--call", call, "--count", "10", "--threads", "2", "--block-us", "1"]
    assert own_counts(output(sdk, built_app("micro"), *args)) == expected


def test_kvstore_recovers_its_table_from_the_log(
    sdk: Sdk, built_app: BuiltApp, tmp_path: Path
) -> None:
    folder, log = built_app("kvstore"), ["--log", str(tmp_path / "log")]
    puts = own_counts(output(sdk, folder, *log, "--count", "200"))["ecall_put"]
    gets = ["--count", "200", "--put-percent", "0"]
    recovered = output(sdk, folder, *log, *gets)
    assert f"replayed {puts}\n" in recovered
    assert recovered.split()[1] != output(sdk, folder, *gets).split()[1]
    assert f"replayed {puts}\n" in output(sdk, folder, *log, "--count", "200")
    assert f"replayed {2 * puts}\n" in output(sdk, folder, *log, *gets)


def test_kvstore_refuses_a_torn_log(sdk: Sdk, built_app: BuiltApp, tmp_path: Path) -> None:
    log = tmp_path / "log"
    output(sdk, built_app("kvstore"), "--log", str(log), "--count", "20")
    log.write_bytes(log.read_bytes()[:-1])
    result = run(sdk, built_app("kvstore"), "./app", "--log", log)
    assert (result.returncode, result.stdout) == (1, "")
    assert "damaged" in result.stderr


def test_middlebox_finds_exactly_the_planted_attacks(sdk: Sdk, built_app: BuiltApp) -> None:
    assert "alerts 16\n" in output(sdk, built_app("middlebox"), "--count", "64")


def test_flowtable_evicts_to_stay_within_its_capacity(sdk: Sdk, built_app: BuiltApp) -> None:
    counts = own_counts(output(sdk, built_app("flowtable"), "--count", "500", "--capacity", "16"))
    assert counts["ecall_rule_last_used"] > 0
    assert 0 < counts["ecall_rule_insert"] - counts["ecall_rule_remove"] <= 16


@pytest.mark.parametrize("name", APPS)
def test_an_sgx_error_is_printed_with_its_status(
    sdk: Sdk, built_app: BuiltApp, tmp_path: Path, name: str
) -> None:
    shutil.copy(built_app(name) / "app", tmp_path)
    result = run(sdk, tmp_path, "./app")
    assert result.returncode == 1
    assert "0x200f" in result.stderr


@pytest.mark.parametrize("args", ["--count", "--count -1", "--count 1x", "--threads 0", "--what 1"])
def test_a_bad_option_gets_the_usage(sdk: Sdk, built_app: BuiltApp, args: str) -> None:
    result = run(sdk, built_app("micro"), "./app", *args.split())
    assert result.returncode == 2
    assert result.stderr.startswith("usage:")


def test_a_project_with_spaces_in_its_path_builds_and_follows_edits(
    sdk: Sdk, tmp_path: Path
) -> None:
    folder = copy_app("micro", tmp_path / "my project")
    make(sdk, folder)
    assert run(sdk, folder, "make", "--question").returncode == 0
    assert run(sdk, tmp_path, folder / "app", "--count", "1").returncode == 0

    signed = (folder / "enclave.signed.so").read_bytes()
    replace_in(folder / "Enclave/Enclave.config.xml", "<TCSNum>16", "<TCSNum>0x11")
    make(sdk, folder)
    assert (folder / "enclave.signed.so").read_bytes() != signed

    replace_in(folder / "Enclave/Enclave.edl", "ocall_sleep(uint64_t ", "ocall_sleep(uint64_t a")
    make(sdk, folder)
    assert "aduration_us" in (folder / "App/Enclave_u.c").read_text()
    assert run(sdk, folder, "make", "--question").returncode == 0


def test_the_copies_of_host_h_do_not_drift_apart(tmp_path: Path) -> None:
    assert len({(copy_app(name, tmp_path / name) / "App/host.h").read_text() for name in APPS}) == 1


def test_a_misspelt_app_gets_the_nearest_name(tmp_path: Path) -> None:
    with pytest.raises(SgxtuneError, match="Did you mean 'kvstore'"):
        copy_app("kvstor", tmp_path)
