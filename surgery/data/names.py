"""Names for many samples, made when they are asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Places(Sequence[str]):
    unit: str  # line or row
    numbers: np.ndarray
    file: str

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, numbers=self.numbers[index])
        return f"{self.unit} {self.numbers[index]} of {self.file}"

    def __iter__(self) -> Iterator[str]:
        return (f"{self.unit} {number} of {self.file}" for number in self.numbers.tolist())


@dataclass(frozen=True, eq=False)
class Picked(Sequence[str]):
    names: Sequence[str]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        own = self.rows[index]
        return replace(self, rows=own) if isinstance(index, slice) else self.names[own]
