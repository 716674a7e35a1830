"""The emulator needs little, and says so when a project is beyond it."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import Sdk, run, write_project

from sgxtune.bench_apps.emulator import install
from sgxtune.bench_apps.projects import copy_app
from sgxtune.errors import SgxtuneError

ONE_ECALL = "enclave { trusted { public int f(void); }; };"


def test_it_needs_only_make_and_a_c_compiler_and_survives_spaces(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("cc", "as", "ld", "ar", "make", "cp"):
        (tools / name).symlink_to(shutil.which(name) or name)
    monkeypatch.setenv("PATH", str(tools))
    emulator = install(tmp_path / "the emulator")

    project = copy_app("flowtable", tmp_path / "the project")
    script = ["/bin/sh", "-c", '. "$0/environment" && make -s && ./app --count 9', emulator]
    result = subprocess.run(script, cwd=project, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("checksum ")


def test_a_missing_compiler_is_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SgxtuneError, match="'cc' is not on PATH"):
        install(tmp_path)


def generate(sdk: Sdk, folder: Path, body: str) -> subprocess.CompletedProcess[str]:
    (folder / "E.edl").write_text(f"enclave {{ {body} }};")
    return run(sdk, folder, sdk.folder / "bin/x64/sgx_edger8r", "E.edl")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("trusted { public void f([in, wstring] wchar_t *s); };", "[wstring]"),
        ("trusted { public void f([in, isptr, size=4] handle h); };", "[isptr]"),
        ("struct s { [size=4] char *p; }; trusted { public void f(); };", "the deep copy"),
    ],
)
def test_edl_outside_the_subset_is_refused(
    emulator_sdk: Sdk, tmp_path: Path, body: str, reason: str
) -> None:
    result = generate(emulator_sdk, tmp_path, body)
    assert result.returncode != 0
    assert f"does not support {reason}" in result.stderr
    assert not list(tmp_path.glob("E_*"))


@pytest.mark.parametrize(
    "parameter",
    [
        "int *p",
        "[in] int p",
        "[in, user_check] int *p",
        "[out] const int *p",
        "[out, string] char *p",
        "[in, string, size=4] char *p",
    ],
)
def test_wrong_pointer_attributes_are_refused(sdk: Sdk, tmp_path: Path, parameter: str) -> None:
    result = generate(sdk, tmp_path, f"trusted {{ public void f({parameter}); }};")
    assert result.returncode != 0
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("name", ["sgx_tstdc.edl", "sgx_tswitchless.edl"])
def test_the_sdks_own_edl_files_need_a_search_path(sdk: Sdk, tmp_path: Path, name: str) -> None:
    result = generate(sdk, tmp_path, f'from "{name}" import *; trusted {{ public void f(); }};')
    assert result.returncode != 0
    assert name in result.stderr


def test_thread_local_variables_are_refused(emulator_sdk: Sdk, tmp_path: Path) -> None:
    enclave = "__thread int n; int f(void) { return ++n; }"
    write_project(tmp_path, edl=ONE_ECALL, enclave=enclave, app="")
    result = run(emulator_sdk, tmp_path, "make", "enclave.signed.so")
    assert "thread-local variables" in result.stderr
    assert not (tmp_path / "enclave.signed.so").exists()
