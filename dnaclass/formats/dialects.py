"""How each text format spells a table: what surrounds its cells, and how it escapes text."""

import json
import re
from collections.abc import Callable, Sequence

from dnaclass.errors import printable
from dnaclass.runtime.bundles import bundle
from dnaclass.runtime.patterns import regex

_FORMULA = regex(r"\s*(?:[=@]|[-+](?![\d.]*$))")
# Between letters or digits, an underscore is no emphasis.
_MARKDOWN = regex(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # which would be arguments of the \\ before them
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
)


def _csv_cell(text: str) -> str:
    text = printable(text)
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search('[,;"]', text) else text


def _json_content(text: str) -> str:
    valid = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return json.dumps(valid)[1:-1]


def _markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))


@bundle
class Dialect:
    separator: str
    escape: Callable[[str], str]
    special: bytes = b""  # the printable ASCII that `escape` may change
    special_initials: bytes = b""
    start: str = ""
    end: str = "\n"
    closing = ""  # after the last row

    def line(self, cells: Sequence[object]) -> str:
        """Cells that are not text are numbers, or None."""
        spelled = (self.escape(c) if isinstance(c, str) else "" if c is None else c for c in cells)
        return self.start + self.separator.join(map(str, spelled)) + self.end

    def opening(self, names: Sequence[str] | None, is_number: Sequence[bool]) -> str:
        """What precedes the rows. With no names, there is no header."""
        return self.line(names) if names else ""


class _JsonLines(Dialect):
    def opening(self, names: Sequence[str] | None, is_number: Sequence[bool]) -> str:
        return ""


class _JsonArray(Dialect):
    closing = "\n]\n"

    def opening(self, names: Sequence[str] | None, is_number: Sequence[bool]) -> str:
        return "["


class _Markdown(Dialect):
    def opening(self, names: Sequence[str] | None, is_number: Sequence[bool]) -> str:
        rule = self.line(["---:" if each else "---" for each in is_number])
        return self.line(names) + rule if names else ""


class _Latex(Dialect):
    closing = "\\hline\n\\end{tabular}\n"

    def opening(self, names: Sequence[str] | None, is_number: Sequence[bool]) -> str:
        sides = "".join("r" if each else "l" for each in is_number)
        header = self.line(names) + "\\hline\n" if names else ""
        return f"\\begin{{tabular}}{{{sides}}}\n\\hline\n{header}"


DIALECTS = {
    "tsv": Dialect("\t", printable),
    "csv": Dialect(",", _csv_cell, b',;"', b"=+-@ "),
    "jsonl": _JsonLines(",", _json_content, b'"\\', start="{", end="}\n"),
    # The writer drops the comma before the first row.
    "json": _JsonArray(",", _json_content, b'"\\', start=",\n{", end="}"),
    "markdown": _Markdown(" | ", _markdown_text, b"\\`*[]<>|&~$_", start="| ", end=" |\n"),
    "latex": _Latex(" & ", _latex_text, bytes(_LATEX) + b"-", end=" \\\\\n"),
}
