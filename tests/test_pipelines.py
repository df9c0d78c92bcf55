"""The installed command in real pipelines: pipes, signals, and places it cannot write to."""

import contextlib
import gzip
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from command import call
from conftest import DATA, DNACLASS, labelled_fasta, rows, run, write

QUERY = DATA / "artificial.fasta"


def shell(script):
    path = f"{Path(DNACLASS).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        env={**os.environ, "PATH": path, "Q": str(QUERY)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize(
    "script",
    [
        'gzip -c "$Q" | dnaclass classify -q',
        'dnaclass classify -q < "$Q"',
        'dnaclass classify -q --no-header <(gzip -c "$Q") | cat <(echo "$H") -',
        'dnaclass classify -q "$Q" -o /dev/stdout > x; cat x',
        'mkfifo p; dnaclass classify -q "$Q" -o p & cat p; wait $! && test -p p',
        'dnaclass train -q -o /dev/stdout > m; dnaclass classify -q "$Q" -m m',
        'dnaclass train -q >&- && dnaclass classify -q "$Q"',
        'dnaclass classify "$Q" 2>&- <&-',
    ],
)
def test_plumbing(script):
    expected = call("classify", QUERY).stdout
    done = shell(f"H='{expected.splitlines()[0]}'; {script}")
    assert (done.returncode, done.stderr, done.stdout) == (0, "", expected)


def test_head_ends_an_endless_run_silently():
    done = shell("dnaclass classify -q <(yes $'>a\\nACGT' 2>/dev/null) --summary s | head -n 2")
    assert not os.listdir()
    assert (done.returncode, done.stderr, done.stdout.count("\n")) == (0, "", 2)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_standard_output_on_a_full_disk():
    done = shell('dnaclass classify -q "$Q" > /dev/full')
    assert done.returncode == 1
    assert done.stderr == "Error: cannot write standard output: No space left on device.\n"


def test_appending_to_the_input_is_refused():
    done = shell('cp "$Q" q; chmod u+w q; dnaclass features q >> q')
    assert done.returncode == 1 and "standard output is also an input" in done.stderr


def test_a_cut_gzip_in_a_pipe_is_an_error():
    done = run("classify", stdin=gzip.compress(QUERY.read_bytes())[:-20], status=1)
    assert "standard input: the compressed data is truncated" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "number"),
    [
        ("classify - -o old --split d", signal.SIGINT),
        ("train - -o old", signal.SIGTERM),
        ("classify - -o old --split d", signal.SIGUSR1),
        ("profile - -o old", signal.SIGXCPU),
    ],
)
def test_an_interrupt_leaves_the_old_file_and_no_draft(arguments, number):
    write("old", "old")
    with subprocess.Popen(
        [DNACLASS, *arguments.split(), "-q"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while not any(Path().glob(".*.part")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert (process.wait(5), process.stderr.read()) == (128 + number, b"")
    assert [path.read_text() for path in Path().rglob("*") if path.is_file()] == ["old"]


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_ids_keep_their_bytes_in_any_locale(locale):
    env = {"LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run("classify", stdin=">é\nACGT\n".encode() + b">\xe9\nACGT\n", env=env)
    assert [row["id"] for row in rows(done.stdout)] == ["é", "\udce9"]


def test_kernels_compile_with_nowhere_to_write():
    nowhere = f"{write('file', '')}/folder"  # which not even root can make
    env = {"HOME": nowhere, "DNACLASS_CACHE": nowhere, "DNACLASS_COMPILE_AFTER": "2000"}
    done = run("features", QUERY, env=env)
    assert (done.stdout, done.stderr) == (call("features", QUERY).stdout, "")
    assert done.has_compiled


@pytest.mark.parametrize("sink", ["closed pipe", *filter(os.path.exists, ["/dev/full"])])
@pytest.mark.parametrize("arguments", ["train -o x", f"classify {QUERY} -o x", "compare -o x"])
def test_the_work_goes_on_when_messages_cannot_be_written(arguments, sink):
    with closed_pipe() if sink == "closed pipe" else open(sink, "wb") as lost:
        done = subprocess.run(
            [DNACLASS, *arguments.split()], stdin=subprocess.DEVNULL, stdout=lost, stderr=lost
        )
    assert (done.returncode, os.listdir()) == (0, ["x"])


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return open(writing, "wb")


@pytest.mark.parametrize(
    "arguments",
    [
        "train -k 2 --cv-output /dev/stdout -o x",
        f"classify {QUERY} --summary - -o x",
        f"classify {QUERY} --report /dev/stdout -o x",
    ],
)
def test_a_side_outputs_reader_may_leave(arguments):
    with closed_pipe() as lost:
        done = subprocess.run([DNACLASS, *arguments.split()], stdin=subprocess.DEVNULL, stdout=lost)
    assert (done.returncode, os.listdir()) == (0, ["x"])


@contextlib.contextmanager
def waiting_run(*arguments):
    """A run that has opened its outputs, and waits for its input."""
    with subprocess.Popen([DNACLASS, *arguments, "-q"], stdin=subprocess.PIPE) as process:
        while not any(Path().glob(".*.part")) and process.poll() is None:
            time.sleep(0.01)
        yield process


def files():
    return sorted(str(path) for path in Path().rglob("*"))


def test_a_retry_after_sigkill_works_and_leaves_no_debris():
    outputs = ["-o", "x.tsv", "--split", "d"]
    with waiting_run("classify", "-", *outputs) as process:
        process.kill()
    assert len(files()) == 3
    call("classify", QUERY, *outputs)
    assert files() == ["d", "d/A.fasta", "d/B.fasta", "x.tsv"]


def test_a_retry_clears_the_files_of_a_run_killed_while_moving_them():
    script = (
        "import os; from dnaclass.cli import main; rename = os.rename\n"
        "os.rename = lambda *names: (rename(*names), os._exit(9)); main.run()"
    )
    subprocess.run([sys.executable, "-c", script, "classify", QUERY, "--split", "d"])
    assert len(list(Path("d").glob("[AB].fasta"))) == 1
    call("classify", QUERY, "--split", "d")
    assert files() == ["d", "d/A.fasta", "d/B.fasta"]


def test_a_live_runs_drafts_are_left_alone():
    with waiting_run("classify", "-", "-o", "x.tsv", "--split", "d") as process:
        call("classify", QUERY, "-o", "x.tsv")
        assert "not empty" in call("classify", QUERY, "--split", "d", status=1).stderr
        process.communicate(b">only\nGGCGGAGGCG\n")
    assert process.returncode == 0 and files() == ["d", "d/A.fasta", "x.tsv"]
    assert [row["id"] for row in rows(Path("x.tsv").read_text())] == ["only"]


def test_split_names_are_utf8_in_any_locale():
    call("train", write("s.fa", labelled_fasta({"春旱": 0.3, "été": 0.7})))
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run("classify", "s.fa", "--split", "d", env=env)
    assert sorted(os.listdir(b"d")) == ["été.fasta".encode(), "春旱.fasta".encode()]
