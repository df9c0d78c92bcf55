"""The option --panel, which picks what --plot draws."""

import click

from dnaclass.errors import UsageError

PANELS = {
    "classify": ("classes", "confidence", "ranks", "data"),
    "compare": ("data", "close-up", "margins", "disputes"),
    "evaluate": ("confusion", "roc", "precision-recall", "calibration", "coverage", "ranks"),
}
ALL = "all"
_KEY = "dnaclass.panels"


def remember(context: click.Context, _: click.Parameter, value: str | None) -> None:
    """The option's callback. It is checked here, so that a slip does not cost a whole run."""
    names = [name.strip().casefold() for name in (value or "").split(",") if name.strip()]
    known = (*PANELS.get(context.command.name or "", ()), ALL)
    if not set(names) <= set(known):
        raise UsageError(f"--panel takes {', '.join(known)}, not {value}.")
    context.meta[_KEY] = list(known[:-1] if ALL in names else dict.fromkeys(names))


def chosen(plot: str | None) -> list[str]:
    names: list[str] = click.get_current_context().meta.get(_KEY, [])
    if names and not plot:
        raise UsageError("--panel needs --plot.")
    return names
