"""The files in cases/, whose expected.json holds what edger8r 2.26 made of each."""

import json
from pathlib import Path

import pytest

from sgxtune.edl.editor import edit
from sgxtune.edl.reader import read_interface
from sgxtune.edl.search import SearchPath
from sgxtune.errors import SgxtuneError

MACRO_HIDES = {
    *(f"gauge_{verb}_{what}" for verb in ("get", "set") for what in ("pressure", "flow")),
    "drum_roll",
    "drum_echo",
}
ERRORS = {
    "allow-unknown": "enclave.edl:6:14: 'oven_ding' allows 'oven_heet'",
    "duplicate-name": "enclave.edl:6:14: 'oven_heat' is also declared at enclave.edl:4:27",
    "errno-on-ecall": "enclave.edl:6:36: unexpected 'propagate_errno'",
    "import-cycle": "paper.edl:2:5: imports form a cycle: ink.edl -> paper.edl -> ink.edl",
    "import-missing-file": 'enclave.edl:4:5: cannot find "nowhere.edl"',
    "import-named-star-star": "ink.edl:4:20: 'ink_dry' is imported more than once",
    "import-unknown-name": "enclave.edl:4:5: ink.edl does not declare 'ink_erase'",
    "include-with-semicolon": "enclave.edl:4:21: unexpected ';'",
    "keyword-before-allow": "enclave.edl:6:55: unexpected 'allow'",
    "missing-semicolon": "enclave.edl:7:9: unexpected 'public'\nExpected ';' or",
    "no-public-ecall": "enclave.edl:1:9: the enclave has no public ECALL",
    "pointer-without-direction": "enclave.edl:6:36: 'tray' is a pointer",
    "predefined-macro-name": "enclave.edl:6:36: unexpected '1' (from a macro",
    "redeclare-imported": "enclave.edl:5:22: 'ink_spill' is also declared at ink.edl:8:14",
    "unterminated-comment": "enclave.edl:4:9: unclosed comment",
}


def tables(path):
    interface = read_interface(path)
    return {
        "ecalls": [call.name for call in interface.ecalls],
        "ocalls": [call.name for call in interface.ocalls],
        "switchless": [call.name for call in interface.calls if call.switchless],
    }


def expected():
    return json.loads(Path("expected.json").read_text())


def apply(path, **changes):
    for file, data in edit(path, SearchPath(), **changes).items():
        file.write_bytes(data)


def test_tables_are_those_of_edger8r(case):
    assert tables(case) == expected()


def test_rejected_file_gets_its_place_in_the_source(bad_case):
    with pytest.raises(SgxtuneError) as raised:
        read_interface(Path("enclave.edl"))
    assert str(raised.value).startswith(ERRORS[bad_case.removeprefix("error-")])
    assert raised.value.remedy


def test_setting_then_unsetting_restores_every_byte(case):
    original = {path: path.read_bytes() for path in Path().rglob("*.edl")}
    table = expected()
    names = {*table["ecalls"], *table["ocalls"]} - {*table["switchless"]} - MACRO_HIDES
    apply(case, switchless=names)
    assert set(tables(case)["switchless"]) == names | set(table["switchless"])
    apply(case, ordinary=names)
    assert {path: path.read_bytes() for path in original} == original


def test_edger8r_accepts_the_opposite_keywords_and_the_import(case, edger8r):
    table = expected()
    names, had = table["ecalls"] + table["ocalls"], set(table["switchless"])
    flipped = set(names) - MACRO_HIDES
    apply(case, switchless=flipped - had, ordinary=flipped & had, add_import=True)

    table["switchless"] = [name for name in names if name in had ^ flipped]
    if not Path("sgx_tswitchless.edl").exists():
        table["ecalls"] += ["sl_init_switchless", "sl_run_switchless_tworker"]
    assert edger8r(case) == table
    assert tables(case) == table
