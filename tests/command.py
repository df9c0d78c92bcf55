"""Run the command line inside the test's process, which is far quicker than starting one."""

import contextlib
import io
import logging
import sys
from types import SimpleNamespace
from unittest import mock

from conftest import COMPILING, rows

from dnaclass.cli import main
from dnaclass.io import stream


def call(*arguments, status=0):
    out, err = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    argv = ["dnaclass", *map(str, arguments)]
    with (
        mock.patch.multiple(sys, argv=argv, stdin=None, stdout=out, stderr=err),
        mock.patch.multiple(logging.getLogger("dnaclass"), handlers=[], propagate=True),
    ):
        actual = main._status()
    assert actual == status, err.getvalue()
    stdout = out.buffer.getvalue().decode(errors="surrogateescape")
    return SimpleNamespace(stdout=stdout, stderr=err.getvalue().replace(COMPILING, ""))


def refusal(*arguments, status=1):
    """The message of a command that must fail."""
    return call(*arguments, status=status).stderr.partition("Error: ")[2]


@contextlib.contextmanager
def buffers(size, head=64):
    with mock.patch.multiple(stream, BUFFER_BYTES=size, HEAD_BYTES=head):
        yield


def profile(*arguments):
    return rows(call("profile", *arguments).stdout)


def shares(*arguments):
    return {row["class"]: float(row["share"]) for row in profile(*arguments)}
