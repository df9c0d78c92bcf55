"""The answers of a small run as the textbook lists them: `A: 22, 23, 25`."""

import re
from collections.abc import Sequence
from itertools import groupby

from dnaclass.errors import clipped
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Ints

_MOST_RECORDS = 250  # the contest has 202
_MOST_CLASSES = 12
_MOST_LETTERS = 1_500  # of all the IDs, which must be quicker to read as lists than as rows
_NUMBERED = re.compile(r"([A-Z])\d+")


class AnswerLists:
    """One method's answers. Once they are too many to list, `add` does nothing."""

    def __init__(self, names: Sequence[str]) -> None:
        """`names` ends with unclassified, which a negative class means too."""
        self._names = names
        self._answers: list[tuple[str, int]] = []
        self._records = self._letters = 0

    @property
    def _is_small(self) -> bool:
        return self._records <= _MOST_RECORDS and self._letters <= _MOST_LETTERS

    def add(self, ids: Texts, classes: Ints) -> None:
        if self._is_small:
            self._records += len(ids)
            self._letters += int(ids.sizes.sum())
        if self._is_small:
            labels = (len(self._names) - 1 if label < 0 else label for label in classes.tolist())
            self._answers += zip(ids.strings(), labels, strict=True)

    def groups(self) -> list[tuple[str, dict[str, list[str]]]]:
        """Each series of IDs, such as `A21-A40`, with each class's numbers. Else one, untitled."""
        if not self._is_small or not 0 < len({c for _, c in self._answers}) <= _MOST_CLASSES:
            return []
        series = [list(run) for _, run in groupby(self._answers, lambda answer: answer[0][:1])]
        is_numbered = all(_NUMBERED.fullmatch(id) for id, _ in self._answers)
        if not is_numbered or len(series) > 2 or min(map(len, series)) < 10:
            return [("", self._lists(self._answers, 0))]
        return [(f"{run[0][0]}-{run[-1][0]}", self._lists(run, 1)) for run in series]

    def _lists(self, answers: list[tuple[str, int]], skipped: int) -> dict[str, list[str]]:
        return {
            self._names[label]: [id[skipped:] for id, each in answers if each == label]
            for label in sorted({label for _, label in answers})
        }

    def paragraphs(self, method: str) -> list[str]:
        """For each series, a title and then an indented line for each class."""
        return [
            "\n  ".join(
                [
                    f"By {method}{series and f', of {series}'}:",
                    *(f"{clipped(name)}: {', '.join(ids)}" for name, ids in lists.items()),
                ]
            )
            for series, lists in self.groups()
        ]
