import re
import shutil
import subprocess
from pathlib import Path

import pytest

from sgxtune.sdk import sdk_folder

CASES = Path(__file__).parent / "cases"
SDK = sdk_folder()  # before any test hides it


def pytest_generate_tests(metafunc):
    """`case` is each EDL that edger8r accepts and `bad_case` each that it rejects."""
    for fixture, rejected in (("case", False), ("bad_case", True)):
        if fixture in metafunc.fixturenames:
            names = sorted(path.parent.name for path in CASES.glob("*/expected.json"))
            chosen = [name for name in names if name.startswith("error-") == rejected]
            metafunc.parametrize(fixture, chosen, indirect=True)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty working directory, on a machine with no SDK."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SGX_SDK", str(tmp_path / "sdk"))
    return folder


@pytest.fixture
def use_case(project):
    def copy(name):
        shutil.copytree(CASES / name, project, dirs_exist_ok=True)
        return Path("enclave.edl")

    return copy


@pytest.fixture
def case(request, use_case):
    return use_case(request.param)


@pytest.fixture
def bad_case(request, use_case):
    use_case(request.param)
    return request.param


@pytest.fixture
def write():
    def write_file(name, text):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write_file


@pytest.fixture
def real_sdk(monkeypatch):
    if (
        not (SDK / "bin/x64/sgx_edger8r").is_file()
        or not (SDK / "include/sgx_pthread.edl").is_file()
    ):
        pytest.skip(f"Intel's SDK is not at {SDK}; set SGX_SDK")
    monkeypatch.setenv("SGX_SDK", str(SDK))
    return SDK


@pytest.fixture
def edger8r(real_sdk, tmp_path):
    """Runs Intel's edger8r, and reads its tables from the code that it generates."""

    def tables(path):
        out = tmp_path / "generated"
        command = [real_sdk / "bin/x64/sgx_edger8r", "--trusted", "--trusted-dir", out]
        subprocess.run([*command, "--search-path", f".:{real_sdk}/include", path], check=True)
        code = (out / f"{path.stem}_t.c").read_text()
        ecalls = re.findall(r"\(uintptr_t\)sgx_(\w+), \d, (\d)\}", code)
        ocalls = re.findall(
            r"(?ms)^sgx_status_t SGX_CDECL (\w+).*?sgx_ocall(_switchless)?\(\d", code
        )
        return {
            "ecalls": [name for name, _ in ecalls],
            "ocalls": [name for name, _ in ocalls],
            "switchless": [name for name, flag in ecalls + ocalls if flag not in ("", "0")],
        }

    return tables
