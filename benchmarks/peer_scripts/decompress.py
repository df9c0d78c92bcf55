"""Decompress a file and discard it: the least that any reader of that file must do."""

import sys

from xopen import xopen

with xopen(sys.argv[1], "rb", threads=0) as stream:
    while stream.read(1 << 20):
        pass
