"""Finding a font for the letters of a label that matplotlib's own lacks, such as Chinese ones."""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

NO_FONT = (
    "No installed font has the letters of '{}', so figures show boxes for them. "
    "Install one that does, such as Noto Sans (Debian: fonts-noto-cjk or fonts-noto-core)."
)
BOXES_ONLY = "Last Resort"  # This font has a box for every letter.


class Lettering(NamedTuple):
    borrowed: bool  # Whether some text now uses a further font.
    unwritable: str | None  # A text for which there is none.


def supply_letters(drawn: Artist) -> Lettering:
    """Give each text of a figure or axes the further fonts that its letters need."""
    borrowed, unwritable = False, None
    for text in _texts(drawn):
        if text.get_text().isascii():
            continue
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        missing = {letter for letter in text.get_text() if letter.isprintable() and not own.get_char_index(ord(letter))}
        families = {_family_with(letter) for letter in missing}
        if found := sorted(filter(None, families)):
            text.set_fontfamily([*text.get_fontfamily(), *found])
            borrowed = True
        if None in families:
            unwritable = text.get_text()
    return Lettering(borrowed, unwritable)


def _texts(artist: Artist) -> Iterator[Text]:
    """As `findobj`, but without making ticks for the axes that show none."""
    if isinstance(artist, Text):
        yield artist
    for child in artist.get_children():
        if not (isinstance(child, Axis) and isinstance(artist, Axes) and not artist.axison):
            yield from _texts(child)


@functools.cache
def _family_with(letter: str) -> str | None:
    for path, font in _installed_fonts():
        if font.get_char_index(ord(letter)):
            if not any(known.fname == path for known in font_manager.fontManager.ttflist):
                font_manager.fontManager.addfont(path)  # It was installed after matplotlib made its list.
            return font.family_name
    return None


@functools.cache
def _installed_fonts() -> list[tuple[str, FT2Font]]:
    """Those with the most letters first, so that one font serves a whole label."""
    fonts = []
    for path in sorted({*font_manager.findSystemFonts(), *(known.fname for known in font_manager.fontManager.ttflist)}):
        with contextlib.suppress(OSError, RuntimeError):  # FreeType cannot read it.
            if (font := FT2Font(path)).scalable and not font.family_name.startswith(BOXES_ONLY):
                fonts.append((path, font))
    return sorted(fonts, key=lambda each: (each[1].style_name not in ("Regular", "Book"), -each[1].num_glyphs))
