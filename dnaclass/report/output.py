"""Write a view as a figure or as one offline page. The same view gives the same bytes."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from typing import IO, Any, Protocol

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from dnaclass import __version__
from dnaclass.io.paragraphs import Table
from dnaclass.jobs.inspect import inspect_model, model_paragraphs
from dnaclass.model.fitted import FittedModel
from dnaclass.report.style import Label, Panelled, drawable, fonts, readable

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the viewer draws the text, in any script
    "svg.hashsalt": "dnaclass",
    "pdf.fonttype": 42,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handlelength": 2.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_UNDATED: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_PRINT_DPI, _SCREEN_DPI = 300, 100
_CELL_LETTERS, _COMMAND_LETTERS = 120, 4000
MOST_ROWS = 100


class View(Protocol):
    model: FittedModel

    def headline(self) -> str: ...

    def draw(self, figure: Figure, label: Label) -> str:
        """Fill the figure, and give its caption."""

    def tables(self) -> list[Table]: ...


def write_plot(view: View, file: IO[bytes], format: str, panels: Sequence[str] = ()) -> None:
    """`format` is png, svg or pdf. It is made for a paper, so the caption is left to the author."""
    draw = partial(view.draw, names=panels) if isinstance(view, Panelled) else view.draw
    file.write(_picture(draw, format, _PRINT_DPI)[0])


def write_report(view: View, file: IO[bytes], command: str) -> None:
    import jinja2

    picture, caption = _picture(view.draw, "svg", _SCREEN_DPI)
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    pages.filters["cell"] = _cell
    page = pages.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        headline=view.headline(),
        picture=base64.b64encode(picture).decode(),
        caption=caption,
        motifs=view.model.motifs,
        classes=view.model.classes,
        paragraphs=[*view.tables(), *model_paragraphs(view.model, inspect_model(view.model))],
        command=readable(command, _COMMAND_LETTERS),
        version=__version__,
    )
    file.write(page.encode())


def _cell(value: object, most: int = _CELL_LETTERS) -> str:
    is_count = isinstance(value, int | np.integer)
    return f"{value:,}" if is_count else readable(str(value), most)


def _picture(draw: Callable[[Figure, Label], str], format: str, dpi: int) -> tuple[bytes, str]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # a user's matplotlibrc could ask for TeX
        matplotlib.rcParams.update({**_SETTINGS, "font.family": [*fonts(), "sans-serif"]})
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, buffer = Figure(layout="constrained"), io.BytesIO()
        caption = draw(figure, readable if format == "svg" else drawable)
        figure.savefig(buffer, format=format, dpi=dpi, metadata=_UNDATED[format])
    return buffer.getvalue(), caption
