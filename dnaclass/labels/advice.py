"""Where labels are unclear, the commands that would settle it."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence

from dnaclass.errors import DnaclassError, some
from dnaclass.formats.extensions import file_stem
from dnaclass.formats.stream import Source
from dnaclass.formats.table_layout import Layout
from dnaclass.formats.texts import Texts
from dnaclass.labels.headers import matches
from dnaclass.labels.lineages import is_placeholder

_READINGS = {
    r"^\S+\s+(\S+)": "the word after the ID",
    r"^\S+\s+(\S+ \S+)": "the two words after the ID",
    r"^\S+\s+(\S.*)": "all that follows the ID",
    r"^(\S+)": "the ID",
    r"^([A-Za-z]+)[_.-]?\d": "the letters that start the ID",
    r"^\S*[_|:-]([^\s_|:-]+)(?:\s|$)": "the end of the ID",
    r"\t([^\t]+)$": "the text after the last tab",
}
_EXAMPLES = 2000
_MOST_INPUTS = 20


class Advice:
    def __init__(self, sources: Sequence[Source], command: str) -> None:
        self.sources, self._command = sources, command
        self.headers: list[str] = []  # a sample

    def note(self, headers: Texts) -> None:
        if len(self.headers) < _EXAMPLES:
            self.headers += headers[:: max(1, len(headers) * 4 // _EXAMPLES)].strings()

    def unclear(self, problem: str) -> DnaclassError:
        """An error that offers each reading of the headers that would give classes."""
        choices, readings = {}, []
        for pattern, meaning in _READINGS.items():
            found = matches(re.compile(pattern), self.headers)
            if found not in readings and _could_be_classes(labels := Counter(found)):
                choices[f"--label-regex {shlex.quote(pattern)}"] = f"{meaning}: {some(labels, 3)}"
                readings.append(found)
        choices["--labels TABLE"] = "a table with an ID and its class on each line"
        return self._choice(problem, choices)

    def no_column(self, layout: Layout) -> DnaclassError:
        likely = [name for name in layout.text_columns() if name.casefold() != "id"]
        options = [f"--label-column {shlex.quote(name)}" for name in likely[:3] or ["NAME"]]
        return self._choice(f"{layout.source} has no column `class`", dict.fromkeys(options, ""))

    def _choice(self, problem: str, choices: dict[str, str]) -> DnaclassError:
        start, sources = f"dnaclass {self._command}", self.sources[:_MOST_INPUTS]
        more = " ..." * (len(self.sources) > _MOST_INPUTS)
        paths = shlex.join(f"{s.label}={s.path}" if s.label else s.path for s in sources) + more
        lines = [
            f"{start} {paths} {option}" + (why and f"  # {why}") for option, why in choices.items()
        ]
        if len(sources) > 1 or self._command == "evaluate":
            names = [source.label or file_stem(source.path) for source in sources]
            if len(set(names)) < len(names):
                names = [f"NAME{number}" for number in range(1, len(names) + 1)]
            named = (f"{name}={s.path}" for name, s in zip(names, sources, strict=True))
            lines.insert(0, f"{start} {shlex.join(named)}{more}  # one class for each file")
        return DnaclassError(f"{problem}. Say which with one of:\n  " + "\n  ".join(lines))


def _could_be_classes(labels: Counter[str]) -> bool:
    """A reading that gives `sp`, `uncultured` or `Candidatus` has merged taxa."""
    merges = any(is_placeholder(label) or label.endswith("Candidatus") for label in labels)
    return len(labels) > 1 and repeat(labels) and not merges


def repeat(values: Counter[str]) -> bool:
    """Whether most records share their value with another, as labels do."""
    return 2 * sum(count for count in values.values() if count > 1) > values.total()
