import subprocess
from pathlib import Path

import pytest
import tomlkit

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a checkout")
def test_every_template_is_package_data():
    settings = tomlkit.parse((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    packed = {
        path.resolve()
        for package, patterns in settings["package-data"].items()
        for pattern in patterns
        for path in (ROOT / "src" / package.replace(".", "/")).glob(str(pattern))
    }
    folders = ("analyzer", "bench_apps", "reports", "tuner")
    names = subprocess.check_output(["git", "ls-files", *folders], cwd=ROOT, text=True).split()
    assert not {
        name for name in names if not name.endswith(".py") and (ROOT / name).resolve() not in packed
    }
