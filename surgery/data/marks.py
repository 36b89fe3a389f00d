"""A watermark, and how it goes on a picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from PIL import Image

from surgery.data.decoding import read_picture
from surgery.data.places import Place
from surgery.errors import SurgeryError, unknown

_SHARES = {"left": 0, "top": 0, "right": 1, "bottom": 1}


@dataclass(frozen=True, eq=False)
class Mark:
    picture: Image.Image
    place: Place

    @classmethod
    def read(cls, path: Path, place: Place) -> "Mark":
        if place not in get_args(Place):
            raise unknown("place", place, get_args(Place))
        picture = read_picture(path).convert("RGBA")
        if picture.getchannel("A").getbbox() is None:
            raise SurgeryError(f"The overlay changes no sample: {path} is wholly transparent.")
        return cls(picture, place)

    def on(self, image: Image.Image, margins: tuple[int, int]) -> Image.Image:
        """Within the `margins` that the model never sees. A larger mark shrinks to fit."""
        mark, marked = self.picture.copy(), image.convert("RGBA")
        width, height = max(image.width - 2 * margins[1], 1), max(image.height - 2 * margins[0], 1)
        mark.thumbnail((width, height))
        down, _, across = self.place.partition("-")
        left = margins[1] + round(_SHARES.get(across, 0.5) * (width - mark.width))
        top = margins[0] + round(_SHARES.get(down, 0.5) * (height - mark.height))
        marked.alpha_composite(mark, (left, top))
        return marked
