"""Which input and model a command takes, its exit status, and how it looks on a terminal."""

import contextlib
import os
import pty
import re
import shlex
import subprocess
import termios
from pathlib import Path

import pytest
from command import call, refusal
from conftest import DATA, DNACLASS, labelled_fasta, rows, run, write

import dnaclass

QUERY = DATA / "artificial.fasta"
OWN = labelled_fasta({"low": 0.3, "high": 0.7})


@contextlib.contextmanager
def on_terminal(*arguments, width=120, **streams):
    """The process, and a function that reads the screen up to some text or to the end."""
    screen, line = pty.openpty()
    termios.tcsetwinsize(line, (24, width))
    streams = {"stdin": line, "stdout": line, "stderr": line, **streams}
    env = {**os.environ, "TERM": "xterm", "COLUMNS": str(width), "PYTHONUTF8": "1"}

    def shown(until=None):
        text = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while not (until and until.encode() in text) and (more := os.read(screen, 1 << 16)):
                text += more
        return text.decode(errors="replace")

    with subprocess.Popen([DNACLASS, *map(str, arguments)], env=env, **streams) as process:
        os.close(line)
        try:
            yield process, shown
        finally:
            process.kill()
            os.close(screen)


class TestWhichModel:
    def test_the_contests_then_the_folders_then_the_named(self):
        assert "the contest model" in call("classify", QUERY).stderr
        call("train", write("s.fa", OWN), "--method", "fisher")
        assert "model.dnaclass, method fisher" in call("classify", QUERY).stderr
        call("train", "-o", "other.dnaclass")
        assert rows(call("classify", QUERY, "-m", "other.dnaclass").stdout)[0]["class"] == "B"

    def test_other_models_are_listed(self):
        write("a.dnaclass", ""), write("b.dnaclass", "")
        assert "a.dnaclass, b.dnaclass" in refusal("classify", QUERY)

    def test_train_names_what_it_replaces_and_the_contest_needs_leave(self):
        call("train")
        assert "replacing a model of A, B" in call("train", write("s.fa", OWN)).stderr
        before = Path("model.dnaclass").read_bytes()
        assert "with -o" in refusal("train")
        assert Path("model.dnaclass").read_bytes() == before
        assert "high, low from s.fa" in call("train", "-o", "model.dnaclass").stderr

    def test_the_contest_is_compared_under_another_model_only_by_name(self):
        call("train", write("s.fa", OWN))
        assert {r["fisher"] for r in rows(call("compare", "--all").stdout)} == {"A", "B"}
        named = call("compare", "--all", "-m", "model.dnaclass").stdout
        assert {r["fisher"] for r in rows(named)} == {"low", "high"}

    def test_a_missing_method_gives_the_command(self):
        call("train", write("my s.fa", OWN), "-k", 2)
        call(*shlex.split(refusal("classify", QUERY, "--method", "lda"))[-6:])
        assert call("classify", QUERY, "--method", "lda").stdout


class TestStandardInput:
    def test_a_pipe_is_read(self):
        run("train", stdin=OWN)
        assert dnaclass.load("model.dnaclass").classes == ["high", "low"]
        assert len(rows(run("compare", "--all", stdin=OWN).stdout)) == 40

    def test_an_empty_pipe_is_not_the_contest(self):
        done = run("compare", "-q", "--plot", "x.svg", stdin="")
        assert rows(done.stdout) == [] and "--contest" in done.stderr
        assert "--contest" in run("train", stdin="", status=1).stderr
        assert os.listdir() == ["x.svg"]

    def test_contest_overrides_a_pipe(self):
        assert "dnaclass train FILE" in run("train", "--contest", stdin=OWN).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "sort",
        "classify",
        "classify q --nope",
        "classify - -",
        "classify q --format bed",
        "classify q --step 3",
        "classify q --window 5 --split d",
        "classify q --threads 0",
        "classify q --min-confidence 2",
        "features q -k 9",
        "features q -o x.bed",
        "compare q -o x.bed",
        "train q -k 13",
        "train q -k x",
        "train q --contest",
        "train q --label-regex (",
    ],
)
def test_bad_usage_is_status_2(arguments):
    write("q", OWN)
    assert call(*arguments.split(), status=2).stderr
    assert os.listdir() == ["q"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("classify q absent", "cannot read absent"),
        ("classify empty", "the folder empty holds no files"),
        ("classify q -o absent/x", "cannot write absent/x"),
        ("classify q -o absent/", "cannot write absent/"),
        ("classify q -o .", "cannot write ."),
        ("classify q --split q", "cannot write q"),
        ("train q --labels absent", "cannot read absent"),
    ],
)
def test_bad_paths_are_status_1_with_no_rows(arguments, cause):
    write("q", OWN), Path("empty").mkdir()
    done = call(*arguments.split(), status=1)
    assert cause in done.stderr and not done.stdout


@pytest.mark.parametrize(
    "command", ["train", "classify", "profile", "compare", "evaluate", "features"]
)
def test_quiet_and_help(command):
    unseen = write("s.fa", labelled_fasta({"A": 0.7, "B": 0.3}))
    assert (
        call(command, DATA / "training.fasta" if command == "train" else unseen, "-q").stderr == ""
    )
    examples, first_heading = call(command, "--help").stdout.split("Examples:")[1].split("\n\n")[:2]
    assert f"  dnaclass {command}" in examples
    assert first_heading.startswith("Common:")


def test_summaries_show_the_end_of_a_long_name():
    lineages = {f"{'Bacteria/' * 12}{genus}": 0.5 for genus in ("Vibrio", "Yersinia")}
    write("genes.fasta", labelled_fasta(lineages, count=3))
    summary = call("train", "genes.fasta").stderr
    assert "/Vibrio (3), Bacteria" in summary and "/Yersinia (3)." in summary


@pytest.mark.parametrize(
    ("word", "advice"),
    [
        ("predict", "`dnaclass classify`"),
        ("fit", "`dnaclass train`"),
        ("Evalute", "`dnaclass evaluate`"),
        ("q", "dnaclass classify q"),
        ("xyzzy", "are train, classify,"),
    ],
)
def test_an_unknown_command_gets_advice(word, advice):
    write("q", OWN)
    assert advice in refusal(word, "q", status=2)


def test_help_is_a_command():
    assert call("help").stdout == call("--help").stdout
    assert call("help", "train").stdout == call("train", "--help").stdout


class TestAnswerLists:
    def test_the_contests_are_the_textbooks(self):
        summary = call("compare").stderr
        assert (
            "By fisher, of A21-A40:\n  A: 22, 23, 25, 27, 29, 34, 35, 36, 37\n  B: 21," in summary
        )
        natural = re.findall(r"of N1-N182:\n  A: .*\n  B: (.*)", summary)
        assert [len(numbers.split(", ")) for numbers in natural] == [38, 19, 98]

    def test_other_ids_are_given_whole(self):
        write("q", ">r1\nGGCGGAGGCG\n>r2\nNN\n>s1\nGGAGGCGGCG\n")
        assert "By euclid:\n  A: r1, s1\n  unclassified: r2\n" in call("compare", "q").stderr

    def test_a_large_run_has_none(self):
        assert "By euclid" not in call("compare", write("q", ">r\nACGT\n" * 251)).stderr


def test_version():
    assert dnaclass.__version__ in call("--version").stdout


class TestTerminal:
    def test_no_input_shows_the_usage(self):
        with on_terminal("classify") as (process, shown):
            assert "Usage: dnaclass classify" in shown()
            assert process.wait() == 2

    def test_tables_are_drawn_and_text_takes_no_effect(self):
        write("s.fa", labelled_fasta({'"[red]x"': 0.3, '"\x1b]0;t\x07"': 0.7}, 3))
        for command in ("train s.fa", "classify s.fa", "evaluate s.fa", "inspect"):
            with on_terminal(*command.split()) as (process, shown):
                text = shown()
                assert process.wait() == 0, text
            assert "───" in text and "[red]x" in text and "\\x1b]0;t\\x07" in text
            assert "\x1b]" not in text

    @pytest.mark.parametrize(
        "command",
        [
            f"train {DATA}/iris.csv --label-column Species",
            "compare --scores",
            "compare --scores --all s.fa",
            "inspect",
        ],
    )
    def test_no_number_breaks_in_80_columns(self, command):
        write("s.fa", labelled_fasta({"a": 0.5}, 400, 50))
        with on_terminal(*command.split(), width=80) as (_, shown):
            text = re.sub(r"\x1b\[[\d;?]*\w", "", shown())
        assert max(len(line) for line in text.splitlines() if str(DATA) not in line) <= 80
        piped = call(*command.split())
        numbers = set(re.findall(r"\d+\.\d+", piped.stdout + piped.stderr))
        assert numbers and numbers <= set(re.findall(r"\d+\.\d+", text))

    def test_many_rows_stream(self):
        with on_terminal("features", "-t", 1, stdin=subprocess.PIPE) as (process, shown):
            process.stdin.write((b">first\n" + b"ACGT" * 2500 + b"\n") * 500)
            process.stdin.flush()
            assert "first  10000" in shown(until="first  10000")

    def test_waiting_is_said_and_long_work_shows_a_bar(self):
        with on_terminal("features", "-o", "x", stdin=subprocess.PIPE) as (process, shown):
            assert "Waiting for standard input" in shown(until="...")
            process.stdin.write(b">a\n")
            process.stdin.flush()
            assert "Reading standard input" in shown(until="Reading standard input")
            process.terminate()
            assert "\x1b[?25h" in shown()  # the cursor is back


def test_options_that_do_not_apply_say_so():
    path = DATA / "training.fasta"
    said = call("train", path, "--method", "references", "-k", 3, "--fragment", 30).stderr
    assert "-k has no effect on references" in said and "--fragment has no effect" in said
    call("train", path, "--method", "bayes")
    for options, words in [
        (["--discriminants"], "does not apply to this model (bayes)"),
        (["--discriminants", "--per-file"], "cannot go with"),
        (["--positive", "A"], "needs --log-odds"),
        (["--method", "lda", "--method", "bayes"], "one method here"),
    ]:
        assert words in refusal("classify", path, *options, status=2)
