"""What a transition costs on the machine that the advice is for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from sgxtune.edl.model import Kind
from sgxtune.errors import SgxtuneError, did_you_mean
from sgxtune.settings import Settings

VERSION = 1
FIXED_THRESHOLD = 0.09
Nanoseconds = Annotated[float, Meta(gt=0, le=1e9)]


@dataclass(frozen=True)
class Platform:
    """Each cost is the round trip of an empty call."""

    ecall_ns: Nanoseconds
    ocall_ns: Nanoseconds
    switchless_ecall_ns: Nanoseconds = 336
    switchless_ocall_ns: Nanoseconds = 239
    pause_ns: Nanoseconds = 40  # one retry of a spinning thread
    ecall_wake_ns: Nanoseconds = 50_000  # until a sleeping worker takes a call
    ocall_wake_ns: Nanoseconds = 100_000
    cores: Annotated[int, Meta(ge=1, le=4096)] | None = None
    name: str = ""
    source: str = ""  # where the figures come from
    version: int = VERSION

    def transition_ns(self, kind: Kind) -> float:
        return self.ecall_ns if kind == "ecall" else self.ocall_ns

    def switchless_ns(self, kind: Kind) -> float:
        return self.switchless_ecall_ns if kind == "ecall" else self.switchless_ocall_ns

    def wake_ns(self, kind: Kind) -> float:
        return self.ecall_wake_ns if kind == "ecall" else self.ocall_wake_ns

    def threshold(self, kind: Kind, gap_ns: float) -> float:
        """The efficiency above which a call with this median gap may be switchless."""
        return FIXED_THRESHOLD


_PUBLISHED = "prior: published by mesalock-linux/rust-sgx-benchmark"
BUILT_IN = {
    each.name: each
    for each in (
        Platform(2319, 1978, 318, 220, cores=8, name="core-i9-9900k", source=_PUBLISHED),
        Platform(3094, 2724, 336, 239, cores=6, name="xeon-e-2186g", source=_PUBLISHED),
        Platform(3430, 2890, 385, 262, cores=4, name="xeon-e-2174g", source=_PUBLISHED),
    )
}
DEFAULT = "xeon-e-2186g"


def find_platform(name: str) -> Platform:
    """A built-in name or a file."""
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    if not Path(name).exists():
        remedy = did_you_mean(name, BUILT_IN, f"Name a file, or one of {', '.join(BUILT_IN)}.")
        raise SgxtuneError(f"there is no platform '{name}'", remedy)
    settings = Settings.read(Path(name), "platform file", VERSION)
    return settings.convert(Platform, name=name, source="platform file")
