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

    def on(self, image: Image.Image) -> Image.Image:
        """A mark that is larger than the image shrinks to fit."""
        mark, marked = self.picture.copy(), image.convert("RGBA")
        mark.thumbnail(image.size)
        down, _, across = self.place.partition("-")
        left = round(_SHARES.get(across, 0.5) * (image.width - mark.width))
        marked.alpha_composite(
            mark, (left, round(_SHARES.get(down, 0.5) * (image.height - mark.height)))
        )
        return marked
