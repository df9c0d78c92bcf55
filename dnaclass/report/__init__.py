"""Figures and the HTML page."""

import importlib
import logging
import os
import shutil


def _load_matplotlib() -> None:
    """With a read-only home, Matplotlib complains and makes a folder to remove at exit.

    The command line skips exit handlers, so that folder goes as soon as the fonts are listed.
    """
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    chosen = os.environ.get("MPLCONFIGDIR")
    importlib.import_module("matplotlib.font_manager")
    if (made := os.environ.get("MPLCONFIGDIR")) and made != chosen:
        shutil.rmtree(made, ignore_errors=True)


_load_matplotlib()
