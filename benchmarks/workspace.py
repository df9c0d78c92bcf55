"""The folder of generated files, and how a missing prerequisite is reported."""

import functools
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
WORK = REPOSITORY / "benchmarks" / "work"


class MissingError(Exception):
    """A program or data set is absent. The message says what to install."""


def require(path: Path, remedy: str) -> Path:
    if not path.exists():
        raise MissingError(f"{path} is absent ({remedy})")
    return path


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    WORK.mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="scratch-", dir=WORK)


def generated(name: str) -> Callable[[Callable[..., None]], Callable[..., Path]]:
    """Turn `write(path, *args)` into `get(*args) -> path`, which writes only what is absent.

    `name` is formatted with the arguments, so it must mention all that shape the content.
    """

    def decorate(write: Callable[..., None]) -> Callable[..., Path]:
        @functools.wraps(write)
        def get(*args: object) -> Path:
            path = WORK / name.format(*args)
            if not path.exists():
                print(f"Generating {path.name}", file=sys.stderr)
                # Moved into place when whole, so that an interrupted run leaves nothing to reuse.
                with scratch_folder() as folder:
                    draft = Path(folder, path.name)
                    write(draft, *args)
                    draft.rename(path)
            return path

        return get

    return decorate
