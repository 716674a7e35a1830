import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from sgxtune.cli import main


def edl(*arguments):
    return CliRunner().invoke(main, ["edl", *map(str, arguments)], catch_exceptions=False)


def test_show_json_lists_calls_in_index_order(use_case):
    assert json.loads(edl("show", use_case("import-only-entry"), "--json").stdout) == {
        "ecalls": [{"name": "relay_step", "switchless": True}],
        "ocalls": [
            {"name": "relay_tick", "switchless": False},
            {"name": "relay_tock", "switchless": True},
        ],
    }


def test_show_prints_odd_file_names_as_they_are(write):
    name = "-o [bold]a b.edl"
    write(name, "#define A\nenclave { trusted { void a(); public void b(); }; };")
    assert edl("show", "--", name).stdout.splitlines() == [
        "KIND   INDEX  NAME  FLAGS    DECLARED AT",
        f"ecall  0      a     private  {name}:2:26",
        f"ecall  1      b     -        {name}:2:43",
    ]


def test_search_flags_reach_the_reader(write):
    for folder in "abc":
        write(f"{folder}/lib.edl", f"enclave {{ trusted {{ public void in_{folder}(); }}; }};")
    path = write("e.edl", 'enclave { from "lib.edl" import *; };')
    assert "in_b" in edl("show", path, "--search-path", "a", "--search-path", "b:c").stdout
    assert "in_c" in edl("show", path, "--search-path", "a", "-Ic", "-I", "b").stdout


def test_syntax_error_has_a_place_and_status_2(use_case):
    result = edl("show", use_case("error-missing-semicolon"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "enclave.edl:7:9: " in result.stderr


def test_set_changes_only_the_keyword_and_says_what_remains(use_case):
    path = use_case("utf8-bom")
    original = path.read_bytes()
    result = edl("set", path, "--switchless", "kiln_fire")
    assert path.read_bytes() == original.replace(b"degrees)", b"degrees) transition_using_threads")
    assert "sgxtune apply" in result.stderr
    assert edl("set", path, "--switchless", "kiln_fire").stdout == "Nothing to change.\n"
    assert edl("set", path, "--ordinary", "kiln_fire").stderr == ""
    assert path.read_bytes() == original


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("inner", "private"),
        ("nest", "allow list"),
        ("pthread_wakeup_ocall", "synchronises"),
        ("sl_init_switchless", "starts the switchless workers"),
    ],
)
def test_unsafe_call_stops_the_whole_edit_unless_allowed(write, name, reason):
    text = """enclave {
        trusted { public void run(); void inner(); public void sl_init_switchless(); };
        untrusted { void nest() allow(inner); void pthread_wakeup_ocall(); };
    };"""
    path = write("e.edl", text)
    arguments = ["set", path, "--switchless", "run", "--switchless", name]
    result = edl(*arguments)
    assert (result.exit_code, path.read_text()) == (2, text)
    assert reason in result.stderr
    assert edl(*arguments, "--allow-unsafe").exit_code == 0
    assert path.read_text().count("transition_using_threads") == 2
    assert edl("set", path, "--ordinary", name).exit_code == 0


def test_one_read_only_file_leaves_all_unchanged(use_case, project, monkeypatch):
    path = use_case("import-named")
    original = path.read_bytes()
    denied = ((project / "ink.edl").resolve(), os.W_OK)  # chmod would not stop root
    monkeypatch.setattr(os, "access", lambda *question: question != denied)
    result = edl("set", path, "--switchless", "press_run", "--switchless", "ink_mix")
    assert (result.exit_code, path.read_bytes()) == (2, original)
    assert "ink.edl is read-only" in result.stderr


def test_set_without_a_name_is_bad_usage(use_case):
    assert edl("set", use_case("plain")).exit_code == 2


def test_help_does_not_load_the_parser():
    command = [sys.executable, "-X", "importtime", "-m", "sgxtune", "edl", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "sgxtune.edl.safety" in imported
    assert "lark" not in imported
