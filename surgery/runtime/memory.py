"""The memory budget. It is shared out by arithmetic, never by measuring, so runs repeat exactly."""

import math
import re
from dataclasses import dataclass

from surgery.errors import SurgeryError

_UNITS = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_LIBRARIES = 400e6  # the interpreter with everything imported, and numba's compiler
# Checking a written file holds its weights five times if they are inside it: the original, the
# reloaded file, a cut, that cut serialised, and onnxruntime's. External ones are mapped and packed.
_INLINE_COPIES, _EXTERNAL_COPIES = 5, 2
_DEFAULT_TOTAL, _DEFAULT_FREE = 3e9, 1.4e9  # the latter, however large the model and the samples


def parse_size(size: str | int) -> int:
    """Read a size such as "500MB" or "2 GiB". A number is in bytes."""
    if not isinstance(size, str):
        return size
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]|[kmg]i)b?", size.strip().lower())
    if not match:
        raise SurgeryError(f"{size!r} is not a size. Write it like 800MB or 4GB.")
    return int(float(match[1]) * _UNITS[match[2]])


@dataclass(frozen=True)
class Budget:
    total: int
    used: float

    @classmethod
    def of(cls, memory: str | int | None, weights: tuple[int, int], samples: int) -> "Budget":
        """`weights` is the bytes inside the model's file, and outside it."""
        used = _LIBRARIES + _INLINE_COPIES * weights[0] + _EXTERNAL_COPIES * weights[1] + samples
        default = int(max(_DEFAULT_TOTAL, used + _DEFAULT_FREE))
        return cls(default if memory is None else parse_size(memory), used)

    def less(self, size: float) -> "Budget":
        return Budget(self.total, self.used + size)

    @property
    def free(self) -> int:
        return int(self.total - self.used)

    def require(self, size: float, job: str) -> None:
        if size > self.free:
            enough = math.ceil((self.used + size) / 1e8) * 100
            raise SurgeryError(
                f"{job} needs about {enough} MB, and the memory budget is "
                f"{self.total / 1e6:.0f} MB. Give --memory {enough}MB or more."
            )
