from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sgxtune.edl.editor import edit
from sgxtune.edl.reader import read_interface
from sgxtune.edl.search import SearchPath
from sgxtune.errors import SgxtuneError

KEYWORD = "transition_using_threads"
IMPORT = 'from "sgx_tswitchless.edl" import *;'
BLOCK = "trusted { public void run(void); };"
LIBRARY = "enclave { untrusted { void log(void); }; };"


def edited(path, **changes):
    return edit(path, SearchPath(), **changes)[path.resolve()].decode()


def refusal(path, search=None, **changes):
    with pytest.raises(SgxtuneError) as raised:
        edit(path, search or SearchPath(), **changes)
    assert raised.value.location
    assert raised.value.remedy
    return str(raised.value)


@pytest.mark.parametrize(
    "marked",
    [
        "void f(void) @;",
        "void f(void) @ /* ; */ ;",
        "void f(void) @ // ;\n;",
        "void f(void) allow(run) propagate_errno @;",
        "// void f(void);\nvoid ff(int f); void f(void) @; void f2(void);",
        "\n#if 0\nvoid f(void);\n#else\nvoid f(void) @;\n#endif\n",
        f"void f(void)\n#ifdef FAST\n  {KEYWORD};\n#else\n  @;\n#endif\n",
        "\n#define DECLARE(name) void name(void)\nDECLARE(\n  f\n) @;",
        "\n#define TWO void g(void); void f(void)\nTWO @;",
    ],
)
def test_keyword_goes_in_and_out_at_the_live_declaration(write, marked):
    text = f"enclave {{ {BLOCK} untrusted {{ {marked} }}; }};"
    without, with_keyword = text.replace("  @", "  ").replace(" @", ""), text.replace("@", KEYWORD)
    assert edited(write("e.edl", without), switchless=["f"]) == with_keyword
    assert edited(write("e.edl", with_keyword), ordinary=["f"]) == without


def test_keyword_alone_on_a_line_takes_the_line_with_it(write):
    text = f"enclave {{ trusted {{\n  public void f()\n    {KEYWORD}\n  ;\n}}; }};"
    assert edited(write("e.edl", text), ordinary=["f"]) == text.replace(f"    {KEYWORD}\n", "")


@pytest.mark.parametrize(
    "marked",
    [
        f"enclave {{\n«  {IMPORT}\n»  {BLOCK}\n}};\n",
        f"enclave\r\n{{ // a\r\n«\t{IMPORT}\r\n»\t{BLOCK}\r\n}};",
        f"enclave {{\r« {IMPORT}\r» {BLOCK}\r}};",
        f'enclave {{\n {BLOCK}\n   from "lib.edl" import *; /* a\n*/\n«   {IMPORT}\n»}};',
        f'enclave {{\n#if 1\n from "lib.edl" import *;\n#endif\n {BLOCK}\n« {IMPORT}\n»}};',
        f"#ifndef GUARD\nenclave {{\n« {IMPORT}\n» {BLOCK}\n}};\n#endif\n",
        f"enclave {{\n« {IMPORT}\n» // {IMPORT}\n {BLOCK}\n}};",
        f"enclave {{ {BLOCK} «{IMPORT} »}};",
    ],
)
def test_import_follows_the_others_outside_any_if_in_the_files_style(write, marked):
    write("lib.edl", "enclave { trusted { public void imported(void); }; };")
    path = write("e.edl", marked[: marked.index("«")] + marked[marked.index("»") + 1 :])
    assert edited(path, add_import=True) == marked.replace("«", "").replace("»", "")


def test_import_is_refused_where_only_one_if_branch_would_get_it(write):
    path = write("e.edl", f"enclave {{ {BLOCK}\n#if 1\n}};\n#else\n}};\n#endif\n")
    assert refusal(path, add_import=True).startswith("e.edl:3:1: the enclave's closing brace")


def test_what_is_already_so_changes_no_file(write):
    write("lib.edl", f"enclave {{ {IMPORT} untrusted {{ void log(void) {KEYWORD}; }}; }};")
    path = write("e.edl", f'enclave {{ from "lib.edl" import *; {BLOCK} }};')
    assert edit(path, SearchPath(), ["log"], ["run"], add_import=True) == {}


def test_only_the_declaring_file_is_returned_and_nothing_is_written(write):
    library = write("real/lib.edl", LIBRARY)
    Path("lib.edl").symlink_to(library)
    path = write("e.edl", f'enclave {{ from "lib.edl" import *; {BLOCK} }};')
    assert edit(path, SearchPath(), ["log", "log"]) == {
        library.resolve(): LIBRARY.replace(");", f") {KEYWORD};").encode()
    }
    assert library.read_text() == LIBRARY


def test_copies_of_a_library_are_edited_together_so_that_they_still_merge(write):
    copies = {write(f"{folder}/lib.edl", LIBRARY).resolve() for folder in "ab"}
    imports = 'from "a/lib.edl" import *; from "b/lib.edl" import *;'
    path = write("e.edl", f"enclave {{ {imports} {BLOCK} }};")
    assert edit(path, SearchPath(), ["log"]).keys() == copies


def test_wrong_names_are_refused(use_case):
    path = use_case("plain")
    assert "Did you mean 'kiln_fire'?" in refusal(path, switchless=["kiln_fier"])
    assert "both" in refusal(path, switchless=["kiln_fire"], ordinary=["kiln_fire"])


def test_no_file_of_any_sdk_is_edited(write, tmp_path):
    path = write("e.edl", f'enclave {{ from "lib.edl" import *; {IMPORT} {BLOCK} }};')
    library = write(tmp_path / "sdk/include/lib.edl", LIBRARY)
    assert refusal(path, switchless=["log"]).startswith(f"{library}:1:28: cannot edit a file of")
    assert "of the SDK" in refusal(path, switchless=["sl_init_switchless"])

    write("other/lib.edl", LIBRARY)
    search = SearchPath((Path("other"),))
    assert edit(path, search, ["log"]).keys() == {Path("other/lib.edl").resolve()}
    write("other/sgx_edger8r.h", "")
    assert "of the SDK" in refusal(path, search, switchless=["log"])


def test_what_a_macro_hides_is_refused_at_the_macro(use_case):
    message = refusal(use_case("cpp-macro-declarations"), switchless=["gauge_get_flow"])
    assert message.startswith("enclave.edl:8:9: cannot edit 'gauge_get_flow': the declaration")
    assert "the keyword comes from" in refusal(
        use_case("cpp-macro-keyword"), ordinary=["drum_roll"]
    )


@pytest.mark.parametrize(
    ("definition", "reason"), [("", "other than asked"), ("junk", "would break the EDL")]
)
def test_edit_that_does_not_read_back_as_asked_is_refused(write, definition, reason):
    path = write("e.edl", f"#define {KEYWORD} {definition}\nenclave {{ {BLOCK} }};")
    assert reason in refusal(path, switchless=["run"])


FILLERS = [" ", "\t", "\n", "\r\n", "\r", " \\\n", "/* ; ' \xe9 */", f"// {KEYWORD};\n"]
DIRECTIVES = ["\n#if 0\n;\n#endif\n", "\n#define A\n", "\n#undef B\n#define B\nB "]


@st.composite
def laid_out_enclaves(draw):
    """An enclave's bytes with anything between its tokens, its calls, and those switchless."""
    calls = [f"f{'1' * length}" for length in range(draw(st.integers(2, 5)))]
    fast = draw(st.sets(st.sampled_from(calls)))
    words = "enclave {"
    for name in calls:
        is_ecall = name == "f" or draw(st.booleans())
        tail = "" if is_ecall else draw(st.sampled_from(["", "allow ( f )", "propagate_errno"]))
        words += " trusted { public" if is_ecall else " untrusted {"
        words += f" int {name} ( [ in ] int * f ) {tail} {KEYWORD * (name in fast)} ; }} ;"
    fillers = st.sampled_from(FILLERS + DIRECTIVES * draw(st.booleans()))
    gaps = st.lists(fillers, min_size=1, max_size=2).map("".join)
    text = "".join(word + draw(gaps) for word in f"{words} }} ;".split())
    return text.encode("latin-1"), calls, fast


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(laid_out_enclaves(), st.data())
def test_any_layout_survives_a_round_trip_and_an_import(write, enclave, data):
    original, calls, fast = enclave
    chosen = data.draw(st.sets(st.sampled_from(calls))) - fast
    path = write("e.edl", original)

    def apply(**changes):
        for file, new in edit(path, SearchPath(), **changes).items():
            file.write_bytes(new)
        return read_interface(path)

    assert {
        call.name for call in apply(switchless=chosen).calls if call.switchless
    } == fast | chosen
    apply(ordinary=chosen)
    assert path.read_bytes() == original
    interface = apply(ordinary=fast, add_import=True)
    assert interface.imports_switchless
    assert not any(call.switchless for call in interface.calls)
