"""The errors that users can cause, and the wording helpers for their messages."""

import re
from collections.abc import Iterable
from itertools import islice

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\udc80-\udc9f]")


class DnaclassError(Exception):
    """Bad data or failed I/O. The message names the place, the cause and the remedy."""


class UsageError(DnaclassError, ValueError):
    """Options that make no sense, alone or together."""


class TooLargeError(DnaclassError):
    """A fit that would pass a stated limit. Default methods are skipped instead."""


class TooFewError(DnaclassError):
    """Too few records for --auto to compare candidates on."""


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names, each cut to a readable length."""
    shown = [clipped(str(name)) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (" and more" if len(shown) > most else "")


def clipped(text: str, most: int = 60, mark: str = "...") -> str:
    """A long name loses its middle, since lineages differ at the end and accessions anywhere."""
    kept = most // 3
    return text if len(text) <= most else text[:kept] + mark + text[kept + len(mark) - most :]


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def printable(text: str) -> str:
    """Spell out control characters, so that they neither break a row nor steer a terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)
