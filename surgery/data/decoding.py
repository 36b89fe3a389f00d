"""Picture files as cameras and tools save them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from surgery.errors import SurgeryError

MAX_ASPECT = 200  # scaling the shorter side of a thinner strip would fill the memory


def decode(path: Path) -> Image.Image:
    """The picture as a viewer shows it, on white where it is clear."""
    image = read_picture(path)
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def read_picture(path: Path) -> Image.Image:
    """Upright, and in eight bits."""
    try:
        with Image.open(path) as file:
            if max(file.size) > MAX_ASPECT * min(file.size):
                raise ValueError(f"one side is over {MAX_ASPECT} times the other")
            image = ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "it is not in a known image format" if unknown else str(error).rstrip(".")
        raise SurgeryError(f"Cannot read the image {path}: {cause}.") from error
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips these
        return Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise SurgeryError(
            f"The image {path} has 32-bit pixels, whose range is unknown. "
            "Save it with 8 or 16 bits, or give the samples as an .npz file."
        )
    return image
