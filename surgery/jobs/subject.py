"""What an audit was run on, for the record."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from surgery.data.images import is_image_name
from surgery.data.samples import Samples
from surgery.files import sha256
from surgery.graph.model import Model
from surgery.graph.record import read_record


@dataclass(frozen=True, eq=False)
class Subject:
    model: Model
    samples: Samples
    population: Samples | None
    others: Sequence[Path]  # rules and marks
    sites: Sequence[str]
    margin: float | None
    seed: int

    @property
    def name(self) -> str:
        """Exporters call every model "model.onnx", and put its name on the folder."""
        path = self.model.path.absolute()
        if path.stem != "model" or not self.model.beside("config.json"):
            return path.name
        return "/".join(path.parts[-3 if path.parent.name == "onnx" else -2 :])

    @property
    def switches(self) -> list[str]:
        """Those that the file has, and that the audit took out."""
        return [switch.name for switch in read_record(self.model).switches]

    @property
    def digests(self) -> list[tuple[str, str]]:
        """Names and SHA-256 of all that was read, the model first, but for the samples' images."""
        read = (own.files for own in (self.samples, self.population) if own)
        named = (path for files in read for path in files if not is_image_name(path.name))
        paths = dict.fromkeys(
            map(
                Path.absolute, [*self.model.files[1:], *self.model.companions, *named, *self.others]
            )
        )
        return [(self.name, self.model.sha256), *((own.name, sha256(own)) for own in paths)]
