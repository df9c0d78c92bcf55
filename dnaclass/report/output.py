"""Write a view as a figure or as one offline page. The same view gives the same bytes."""

import base64
import io
import textwrap
import warnings
from importlib.resources import files
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from dnaclass import __version__
from dnaclass.report.style import drawable, fonts, readable
from dnaclass.report.tables import model_tables
from dnaclass.report.views import View

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the viewer draws the text, in any script
    "svg.hashsalt": "dnaclass",
    "pdf.fonttype": 42,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_UNDATED: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_LINE_LETTERS, _LINE_INCHES = 170, 0.17
_CELL_LETTERS, _COMMAND_LETTERS = 120, 4000


def write_plot(view: View, file: IO[bytes], format: str) -> None:
    """`format` is png, svg or pdf. The figure carries its own headline and caption."""
    file.write(_picture(view, format, stands_alone=True)[0])


def write_report(view: View, file: IO[bytes], command: str) -> None:
    import jinja2

    picture, caption = _picture(view, "svg", stands_alone=False)
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    pages.filters["cell"] = _cell
    page = pages.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        headline=view.headline(),
        picture=base64.b64encode(picture).decode(),
        caption=caption,
        tables=[*view.tables(), *model_tables(view.model)],
        command=readable(command, _COMMAND_LETTERS),
        version=__version__,
    )
    file.write(page.encode())


def _cell(value: object) -> str:
    is_count = isinstance(value, int | np.integer)
    return f"{value:,}" if is_count else readable(str(value), _CELL_LETTERS)


def _picture(view: View, format: str, stands_alone: bool) -> tuple[bytes, str]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # a user's matplotlibrc could ask for TeX
        matplotlib.rcParams.update({**_SETTINGS, "font.family": [*fonts(), "sans-serif"]})
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, buffer = Figure(layout="constrained"), io.BytesIO()
        caption = view.draw(figure, readable if format == "svg" else drawable)
        if stands_alone:
            _add_caption(figure, f"{view.headline()}. {caption}")
        figure.savefig(buffer, format=format, dpi=100, metadata=_UNDATED[format])
    return buffer.getvalue(), caption


def _add_caption(figure: Figure, caption: str) -> None:
    lines = textwrap.wrap(caption, _LINE_LETTERS)
    figure.set_figheight(figure.get_figheight() + len(lines) * _LINE_INCHES)
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", size=9)
