import os
from dataclasses import replace
from pathlib import Path

import pytest

from sgxtune.edl import imports, preprocessor, source
from sgxtune.edl.model import Aggregate, Call, Enumeration, Parameter
from sgxtune.edl.reader import read_interface
from sgxtune.edl.safety import SYNCHRONISATION_OCALLS
from sgxtune.edl.search import SearchPath
from sgxtune.errors import Location, SgxtuneError


def enclave(items="", ecalls="public void run(void);"):
    return f"enclave {{\n{items}\ntrusted {{\n{ecalls}\n}};\n}};\n"


def names(path, search=None):
    return [call.name for call in read_interface(path, search or SearchPath()).calls]


def error(path):
    with pytest.raises(SgxtuneError) as raised:
        read_interface(Path(path))
    return str(raised.value)


def test_a_call_keeps_all_that_a_generator_needs(write):
    ocall = "[cdecl] unsigned long *say([in, size=n] const char**s, [out] int a[2][3], size_t n)"
    path = write("e.edl", enclave(f"untrusted {{ {ocall} allow(run) propagate_errno; }};"))
    parameters = (
        Parameter("s", "const char **", attributes=(("in", None), ("size", "n"))),
        Parameter("a", "int", (2, 3), (("out", None),)),
        Parameter("n", "size_t"),
    )
    call = Call("say", "ocall", "unsigned long *", parameters, Location(path, 2, 36))
    assert read_interface(path).ocalls == (replace(call, allow=("run",), propagate_errno=True),)


def test_types_and_headers_of_a_shared_library_come_once(write):
    write("lib.edl", 'enclave { include "b.h" union u { int i[4]; }; enum { A = 1, B }; };')
    items = 'include "a.h" struct s { [count=2] int *p; };' + 'from "lib.edl" import *;' * 2
    interface = read_interface(write("e.edl", enclave(items)))
    assert interface.includes == ("a.h", "b.h")
    assert interface.files == (Path("e.edl").resolve(), Path("lib.edl").resolve())
    assert interface.types == (
        Aggregate("struct", "s", (Parameter("p", "int *", (), (("count", "2"),)),)),
        Aggregate("union", "u", (Parameter("i", "int", (4,)),)),
        Enumeration("", (("A", "1"), ("B", None))),
    )


@pytest.mark.parametrize(
    "parameters",
    [
        "signed int a",
        "long long int a",
        "const int a",
        "[in] char const *a",
        "int",
        "int a, ...",
        "[in] int a[]",
        "[in] int a[0x10]",
        "[in, size=-1] int *a",
        "int a,",
        "int public",
    ],
)
def test_c_that_is_not_edl_is_a_syntax_error(write, parameters):
    message = error(write("e.edl", enclave(ecalls=f"public void run({parameters});")))
    assert message.startswith("e.edl:4:")
    assert "unexpected" in message


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("", "e.edl:1:1: unexpected end of file\nExpected 'enclave'."),
        ("enclave\xa0{", "e.edl:1:8: unexpected '\\xa0'\nEDL names and blanks are ASCII."),
        ("enclave {\n}", "e.edl:2:2: unexpected end of file\nExpected ';'."),
        ("\ufeffenclave ;", "e.edl:1:9: unexpected ';'"),
        ("enclave {\r/* é */ ;", "e.edl:2:9: unexpected ';'"),
        ("#if 0\n" + "\n" * 20 + "#endif\nenclave {   /**/  ;", "e.edl:23:19: unexpected ';'"),
        ("#define A enclave\nA \\\n{ \\\n  ;", "e.edl:4:3: unexpected ';'"),
        ("enclave {\n  #pragma pack(1)\n};", "e.edl:2:3: unexpected '#'"),
        ('\n#include "none.h"\n', "e.edl:2:10: none.h: No such file"),
        ("\n#if 1\n", "e.edl:2:1: unterminated #if"),
    ],
)
def test_error_is_placed_in_the_source_not_in_the_preprocessed_text(write, text, start):
    assert error(write("e.edl", text)).startswith(start)


def test_included_text_is_found_beside_its_file_and_placed_at_the_include(write):
    write("sub/calls.h", "\n" * 9 + "public void more(void);\n")
    path = write("sub/e.edl", enclave(ecalls='#include "calls.h"\npublic void run(void);'))
    places = [(call.name, str(call.location)) for call in read_interface(path).calls]
    assert places == [("more", "sub/e.edl:4:1"), ("run", "sub/e.edl:5:13")]


def test_without_gcc_only_a_directive_fails(write, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert names(write("e.edl", enclave(ecalls="public void run(int __n); // a"))) == ["run"]
    assert "gcc is not on PATH" in error(write("e.edl", "#define A\n" + enclave()))


def test_preprocessor_that_never_ends_is_stopped(write, monkeypatch):
    monkeypatch.setattr(preprocessor, "TIMEOUT_S", 0.2)
    os.mkfifo("pipe.h")
    assert "preprocessing took more than" in error(write("e.edl", '#include "pipe.h"\n'))


def test_imports_are_searched_in_the_stated_order(write, tmp_path):
    folders = ["i1", "i2", "late1", "late2", "early", ".", "own", tmp_path / "sdk/include"]
    libraries = [
        write(Path(folder, "lib.edl"), enclave(ecalls=f"public void from_{number}(void);"))
        for number, folder in enumerate(folders)
    ]
    path = write("own/e.edl", enclave('from "lib.edl" import *;'))
    search = SearchPath.from_flags(["i1", "i2"], ["early", "late1:late2"])
    for number, library in enumerate(libraries):
        assert names(path, search) == ["run", f"from_{number}"]
        library.unlink()


def test_relative_paths_start_from_the_named_working_directory(write):
    write("root/lib/a.edl", enclave('from "b.edl" import *;', "public void a(void);"))
    write("root/b.edl", enclave(ecalls="public void b(void);"))
    write("b.edl", enclave(ecalls="public void wrong(void);"))
    write("root/own/e.edl", enclave('from "a.edl" import *;'))
    search = SearchPath((Path("lib"),), cwd=Path("root"))
    assert names(Path("own/e.edl"), search) == ["run", "a", "b"]


def test_overlay_stands_in_for_the_disk_also_under_the_preprocessor(write):
    path = write("e.edl", enclave())
    overlay = {path.resolve(): f"#define run walk\n{enclave()}".encode()}
    assert read_interface(path, overlay=overlay).ecalls[0].name == "walk"


def test_only_the_switchless_import_is_known_without_an_sdk(write):
    interface = read_interface(write("e.edl", enclave('from "sgx_tswitchless.edl" import *;')))
    assert interface.imports_switchless
    assert interface.files == (Path("e.edl").resolve(),)
    assert "SGX_SDK" in error(write("e.edl", enclave('from "sgx_tstdc.edl" import *;')))


def test_named_import_of_a_library_does_not_bring_its_switchless_import(write):
    write("lib.edl", enclave('from "sgx_tswitchless.edl" import *;', "public void a(void);"))
    path = write("e.edl", enclave('from "lib.edl" import a;'))
    assert not read_interface(path).imports_switchless


def test_built_in_facts_are_those_of_the_sdk(write, real_sdk, monkeypatch):
    def declared(*files):
        path = write("e.edl", enclave("".join(f'from "{file}" import *;' for file in files)))
        return {c.name: (c.return_type, c.parameters) for c in read_interface(path).calls[1:]}

    threading = declared("sgx_tstdc.edl", "sgx_pthread.edl")
    assert threading.keys() - {"sgx_oc_cpuidex"} == SYNCHRONISATION_OCALLS
    real = declared("sgx_tswitchless.edl")
    monkeypatch.setenv("SGX_SDK", "none")
    assert list(declared("sgx_tswitchless.edl").items()) == list(real.items())


def test_what_is_not_a_text_file_is_named(write):
    os.mkfifo("pipe.edl")
    assert "pipe.edl is a pipe" in error("pipe.edl")
    assert "pipe.edl is a pipe" in error(write("e.edl", enclave('from "pipe.edl" import *;')))
    assert ". is a folder" in error(".")
    assert "none.edl: no such file" in error("none.edl")
    assert "binary" in error(write("e.edl", b"\x7fELF\2\1\1\0"))
    assert "is UTF-16" in error(write("e.edl", enclave().encode("utf-16")))
    assert "larger than" in error(write("e.edl", " " * source.MAX_BYTES + enclave()))


def test_depth_of_imports_is_limited_and_diamonds_do_not_multiply(write):
    def chain(depth):
        for level in range(depth):
            write(f"{level}.edl", enclave(f'from "{level + 1}.edl" import *;' * 2, ""))
        write(f"{depth}.edl", enclave())
        return Path("0.edl")

    assert names(chain(imports.MAX_DEPTH)) == ["run"]
    assert "nested more than" in error(chain(imports.MAX_DEPTH + 1))


def test_number_of_imported_calls_is_limited(write, monkeypatch):
    monkeypatch.setattr(imports, "MAX_CALLS", 2)
    write("lib.edl", enclave(ecalls="void a(void); void b(void);"))
    assert "more than 2 calls" in error(write("e.edl", enclave('from "lib.edl" import *;')))
