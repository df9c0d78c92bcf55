"""Kernels give the same answers however they run, and the cache never serves stale code."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA, run, write

from dnaclass.runtime.kernel import kernel

BROKEN_LOADER = "import numba.core.ccallback as c; del c.CFunc.native_name\n"


@kernel
def scale(values, factor, out):
    for index in range(len(values)):
        out[index] = values[index] * factor
    return 0


@kernel
def top_bit(values, number):
    return np.int64(number >> np.uint64(63)) + (number > 0)


@kernel
def address(values):
    return np.int64(values.ctypes.data)


def test_writes_reach_strided_arrays_and_spare_those_only_read(both_ways):
    table = np.arange(6.0).reshape(3, 2)
    scale(table[:, 0], 10.0, table[:, 1])
    assert table.tolist() == [[0, 0], [2, 20], [4, 40]]
    flat = np.arange(4.0)
    scale(flat[2::-2], 10.0, flat[1:3])  # the input overlaps the output, and is not copied back
    assert flat.tolist() == [0, 20, 0, 3]


def test_scalars_keep_their_types(both_ways):
    values, out = np.float32([1, 3, 7]), np.empty(3)
    scale(values, np.float32(0.1), out)
    assert out.tolist() == (values * np.float32(0.1)).tolist()
    assert top_bit(values, np.uint64(2**63)) == 2


def test_a_read_only_memory_map_is_used_in_place(both_ways):
    mapped = np.memmap(write("table", bytes(64)), np.int32, "r", offset=8)
    assert address(mapped) == mapped.ctypes.data


def python(code, **env):
    env = {**os.environ, "DNACLASS_CACHE": "cache", "DNACLASS_COMPILE_AFTER": "0", **env}
    done = subprocess.run([sys.executable, "-Bc", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def outside_kernel():
    """Its answer comes from three modules, of which one knows nothing of kernels."""
    write("constants.py", "import numpy\nSTEP = 1\nTABLE = numpy.array([10, 20])\n")
    write(
        "helper.py",
        "from constants import TABLE\nfrom dnaclass.runtime.arrays import inlined\n"
        "@inlined\ndef extra(index):\n    return TABLE[index] + 100\n",
    )
    write(
        "mine.py",
        "import constants, helper\nfrom dnaclass.runtime.arrays import find\n"
        "from dnaclass.runtime.kernel import kernel\n"
        "@kernel\ndef answer(data):\n"
        "    return helper.extra(1) + constants.STEP + 1000 * find(data, 7, 0, len(data))\n",
    )
    return (
        "import sys, numpy, mine\n"
        "print(mine.answer(numpy.uint8([0, 7, 7])), 'numba' in sys.modules)"
    )


def test_a_warm_start_needs_no_numba_and_an_edit_is_seen(outside_kernel):
    assert python(outside_kernel).stdout == "1121 True\n"
    assert python(outside_kernel).stdout == "1121 False\n"
    write("helper.py", Path("helper.py").read_text().replace("100", "200"))
    assert python(outside_kernel).stdout == "1221 True\n"


def test_the_key_follows_all_that_the_code_depends_on_and_nothing_else(outside_kernel):
    def key(**env):
        code = "import mine; from dnaclass.runtime.machine_code import _name\n"
        return python(code + "print(_name(mine.answer.__wrapped__, ()))", **env).stdout

    def key_after(name, old, new):
        write(name, Path(name).read_text().replace(old, new))
        return key()

    first = key()
    assert key_after("helper.py", "@inlined", "UNUSED = 1\n@inlined") == first
    assert key(NUMBA_NUM_THREADS="1") == first
    keys = [first, key(NUMBA_OPT="0")]
    keys += [key_after("constants.py", "= 1", "= 2"), key_after("constants.py", "20", "30")]
    Path("numba").mkdir()
    write("numba/__init__.py", "")
    for version in "12":
        write("numba/_version.py", version)
        keys.append(key())
    assert len(set(keys)) == len(keys)


def test_where_the_loader_cannot_work_njit_does(outside_kernel):
    done = python(BROKEN_LOADER + outside_kernel)
    assert done.stdout == "1121 True\n" and "cannot be cached" in done.stderr
    assert not Path("cache").exists()


def test_commands_give_the_same_rows_through_plain_numba():
    run("train", "-k", "2", "--method", "fisher", "-o", "m.dnaclass")
    arguments = ["classify", "-m", "m.dnaclass", "--scores", str(DATA / "artificial.fasta")]
    expected = run(*arguments).stdout
    disabled = run(*arguments, env={"NUMBA_DISABLE_JIT": "1", "DNACLASS_COMPILE_AFTER": "0"})
    assert disabled.stdout == expected and "cached" not in disabled.stderr
    command = f"import sys; sys.argv[1:] = {arguments}; from dnaclass.cli.main import run; run()"
    assert python(BROKEN_LOADER + command, DNACLASS_COMPILE_AFTER="2000").stdout == expected


def test_numba_can_check_the_indices_of_helpers(outside_kernel):
    write("mine.py", Path("mine.py").read_text().replace("extra(1)", "extra(data[1])"))
    checked = f"import pytest\nwith pytest.raises(IndexError):\n    exec({outside_kernel!r})"
    python(checked, NUMBA_BOUNDSCHECK="1")
