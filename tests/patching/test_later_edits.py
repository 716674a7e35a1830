"""A patched project goes on being edited, moved and checked out."""

import re
import shutil

import pytest
from support import replace_in

PUT = "        public int ecall_put"
NEW_CALL = "        public int ecall_count(void);\n"


def append(path, text: str) -> None:
    path.write_text(path.read_text() + text)


EDITS = {
    "call beside a patched one": lambda p: replace_in(p.edl, PUT, NEW_CALL + PUT),
    "parameter of a patched call": lambda p: replace_in(p.edl, "ecall_put(", "ecall_put(int t, "),
    "import": lambda p: replace_in(p.edl, "    trusted {", 'from "x.edl" import *;\ntrusted {'),
    "rule": lambda p: append(p.root / "Makefile", "\nlint:\n\ttrue\n"),
    "heap": lambda p: replace_in(p.xml, "0x800000", "0x900000"),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_other_edits_survive_check_apply_and_revert(new_project, edit):
    patched, plain = new_project(), new_project()
    patched.apply()
    for project in (patched, plain):
        project.edl.with_name("x.edl").write_text("enclave { untrusted { void x(void); }; };")
        edit(project)
    patched.apply("--check")
    patched.plan("ecall_get", trusted_workers=2)
    patched.apply()
    patched.apply("--revert")
    assert patched.files() == plain.files()


def test_a_rewritten_place_is_named_and_nothing_is_lost(project):
    project.apply()
    replace_in(project.xml, "<TCSNum>2<", "<TCSNum>8<")
    for error in project.refused(), project.refused("--revert"):
        assert "Enclave.config.xml:6:" in error
        assert "unpatched: <TCSNum>1</TCSNum>" in error
    assert "Enclave.config.xml:6:" in project.apply("--check", status=1).stderr


def test_an_edited_generated_file_is_kept(project):
    name = re.findall(r"Created (.*\.c)\n", project.apply().stdout)[0]
    append(project.root / name, "int mine;\n")
    assert f"{name} is generated" in project.refused("--revert")


def test_a_file_restored_from_version_control_is_patched_again(project):
    before = project.files()
    project.apply()
    after = project.files()
    for name in ("Makefile", "Enclave/Enclave.edl", "Enclave/Enclave.config.xml"):
        (project.root / name).write_bytes(before[name])
        project.apply("--check", status=1)
        project.apply()
        assert project.files() == after


def test_a_patched_call_can_be_deleted(project):
    project.apply()
    project.edl.write_text(re.sub(r".*ecall_put.*\n", "", project.edl.read_text()))
    project.plan("ocall_log_append")
    project.apply()
    assert "ecall_put" not in project.lock.read_text()


@pytest.mark.parametrize(("old", "new"), [(b"\n", b"\r\n"), (b"\r\n", b"\n")])
def test_a_clone_with_other_line_endings_passes_and_reverts(new_project, old, new):
    def check_out(files, project, ending):
        for name, data in files.items():
            if data is not None:
                (project.root / name).parent.mkdir(exist_ok=True)
                (project.root / name).write_bytes(re.sub(rb"\r?\n", ending, data))

    origin, clone = new_project(), new_project()
    check_out(origin.files(), origin, old)
    check_out(clone.files(), clone, new)
    before = clone.files()
    origin.apply()
    check_out(origin.files(), clone, new)
    clone.apply("--check")
    clone.apply("--revert")
    assert clone.files() == before


def test_a_renamed_plan_takes_over_its_patch(project):
    project.apply()
    (project.root / "sgxtune.toml").rename(project.root / "kv.toml")
    assert project.apply(plan="kv.toml").stdout == "Changed sgxtune.lock\n"


def test_two_plans_share_a_lock_and_revert_apart(project):
    other = shutil.copytree(project.edl.parent, project.root / "Other")
    (other / "Enclave.edl").rename(other / "Other.edl")
    (project.root / "other.toml").write_text(
        'edl = "Other/Other.edl"\nconfig_files = ["Other/Enclave.config.xml"]\n'
        '[switchless]\ncalls = ["ecall_get"]\n'
    )
    before = project.files()
    project.apply()
    project.apply(plan="other.toml")
    project.apply("--check")
    project.apply("--revert")
    assert "transition_using_threads" in (other / "Other.edl").read_text()
    project.apply("--revert", plan="other.toml")
    assert project.files() == before
