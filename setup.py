"""Builds the interposer as a plain C library, in a wheel that suits any Python 3."""

import os
import shlex
import subprocess
from pathlib import Path

from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

PARTS = ("interposer", "profiler", "analyzer", "tuner", "reports", "bench_apps")
FLAGS = [
    *("-std=gnu11", "-O2", "-g", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Wshadow"),
    *("-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-pthread"),
    *("-static-libgcc", "-Wl,-z,now,-z,nodelete,-z,defs,-Bsymbolic,--as-needed"),
]
BPF_FLAGS = ["-target", "bpf", "-O2", "-g", "-Wall", "-I/usr/include/x86_64-linux-gnu", "-c"]


class BuildLibrary(build_ext):
    """Calls the compiler itself: Python's own flags would add its RUNPATH to the library."""

    def get_ext_filename(self, fullname: str) -> str:
        return f"{Path(*fullname.split('.'))}{'.bpf.o' if fullname.endswith('probes') else '.so'}"

    def build_extension(self, ext: Extension) -> None:
        output = Path(self.get_ext_fullpath(ext.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        if ext.optional:
            self.build_kernel_program(ext, output)
            return
        compiler = shlex.split(os.environ.get("CC", "cc"))
        extra = shlex.split(os.environ.get("CFLAGS", ""))
        subprocess.run([*compiler, *FLAGS, *extra, *ext.sources, "-ldl", "-o", output], check=True)

    def build_kernel_program(self, ext: Extension, output: Path) -> None:
        try:
            subprocess.run(["clang", *BPF_FLAGS, *ext.sources, "-o", output], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError("`sgxtune attach` needs clang and libbpf's headers") from error


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


def packages() -> dict[str, str]:
    """Each package's real folder. The links in src/ are plain files in a ZIP download."""
    roots = {"sgxtune": Path("src/sgxtune")} | {f"sgxtune.{part}": Path(part) for part in PARTS}
    found = {}
    for name, root in roots.items():
        found[name] = str(root)
        for inner in find_namespace_packages(str(root)):
            folder = root.joinpath(*inner.split("."))
            if (folder / "__init__.py").exists():
                found[f"{name}.{inner}"] = str(folder)
    return found


setup(
    packages=list(packages()),
    package_dir={"": "src"} if Path("src/sgxtune/interposer").is_dir() else packages(),
    ext_modules=[
        Extension(
            "sgxtune.interposer.libsgxtune",
            sources=sorted(map(str, Path("interposer").glob("*.c"))),
            depends=sorted(map(str, Path("interposer").glob("*.h"))),
        ),
        Extension("sgxtune.profiler.attach.libdummies", ["profiler/attach/dummies.c"]),
        Extension(
            "sgxtune.profiler.attach.probes", ["profiler/attach/probes.bpf.c"], optional=True
        ),
    ],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": AnyPythonWheel},
)
