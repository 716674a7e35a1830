"""Where Intel's SGX SDK is."""

import os
from pathlib import Path

USUAL_FOLDER = Path("/opt/intel/sgxsdk")


def sdk_folder() -> Path:
    """`$SGX_SDK`, else Intel's usual folder. It may not exist."""
    return Path(os.environ.get("SGX_SDK") or USUAL_FOLDER)


def has_simulation(folder: Path) -> bool:
    return (folder / "lib64" / "libsgx_urts_sim.so").is_file()
