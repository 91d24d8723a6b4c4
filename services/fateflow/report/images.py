"""A step's figure, packed to lie inside the page. Its size follows its pixels, not the number of cells."""

import base64
import io
from typing import NamedTuple

from PIL import Image

from fateflow.errors import InputError
from fateflow.report.results import Step

MOST_PIXELS_WIDE = 1920  # Our own figures fit, since resampling costs as much as encoding.
WEBP_QUALITY = 82


class Packed(NamedTuple):
    width: int
    height: int
    address: str


def packed_image(step: Step, name: str, scale: float) -> Packed:
    """A `scale` under 1 takes pixels away, but not room on the page."""
    path, packed = step.folder / f"{name}.png", io.BytesIO()
    try:
        with Image.open(path) as file:
            image = file.convert("RGB")
    except OSError:
        raise InputError(f"{path} is missing or damaged. Run {step.summary['step']} again.") from None
    image.thumbnail((MOST_PIXELS_WIDE, 8 * MOST_PIXELS_WIDE), Image.Resampling.LANCZOS)
    width, height = image.size
    image.thumbnail((scale * width, scale * height), Image.Resampling.LANCZOS)
    image.save(packed, "WEBP", quality=WEBP_QUALITY, method=0)  # The quickest search, for a fifth more bytes.
    return Packed(width, height, f"data:image/webp;base64,{base64.b64encode(packed.getvalue()).decode()}")
