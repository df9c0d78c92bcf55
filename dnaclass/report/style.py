"""Colours, shapes and fonts, and how users' text is shown."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from matplotlib import font_manager

from dnaclass.errors import clipped
from dnaclass.families.registry import methods
from dnaclass.formats.texts import encode
from dnaclass.model.fitted import FittedModel

# Okabe and Ito's palette for colour-blind readers. Colour is never the only cue.
CLASS_STYLES = list(
    zip(
        ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#882255", "#999933"],
        "o^vsP<>h",
        strict=True,
    )
)
_LINE_STYLES = [  # colour, marker, line
    ("#009E73", "s", "--"),
    ("#000000", "^", "-"),
    ("#332288", "v", ":"),
    ("#AA3377", "o", "-."),
    ("#D55E00", "P", (0, (7, 2, 1, 2, 1, 2))),
    ("#999933", "X", (0, (9, 3))),
]
DASHES = ["-", "--", "-.", ":"] * 2
BLUE, GREY = CLASS_STYLES[0][0], "#999999"
_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei"),
    *("Microsoft YaHei", "PingFang SC", "Arial Unicode MS"),
)

Label: TypeAlias = Callable[[str], str]  # makes a user's name fit for a figure


def method_style(method: str) -> tuple[str, str, Any]:
    return _LINE_STYLES[methods().index(method) % len(_LINE_STYLES)]


def leaf(name: str, model: FittedModel) -> str:
    """A lineage is known by its last name."""
    return name.rpartition(";")[2] if model.ranks or name.count(";") > 1 else name


@cache
def fonts() -> list[str]:
    """Matplotlib's own font, then those installed that have Chinese."""
    installed = font_manager.get_font_names()
    return [name for name in _FONTS if name in installed]


def readable(text: str, most: int = 24, can_show: Callable[[str], bool] = str.isprintable) -> str:
    text = encode(text).decode(errors="backslashreplace")
    text = "".join(c if can_show(c) else ascii(c)[1:-1] for c in text)
    return clipped(text, most, "…")


def drawable(text: str) -> str:
    """For formats that hold glyphs: a character that no font has is spelled out."""
    return readable(text, can_show=_has_glyph)


@cache
def _has_glyph(character: str) -> bool:
    files = (font_manager.findfont(font_manager.FontProperties(family=[name])) for name in fonts())
    has_it = (font_manager.get_font(file).get_char_index(ord(character)) for file in files)
    return character.isprintable() and any(has_it)
