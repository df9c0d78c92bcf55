"""Figures and the HTML page: what they claim must be what the methods found."""

import base64
import io
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from command import call, refusal
from conftest import DATA, EXPECTED, ROOT, labelled_fasta, rows, run, write
from matplotlib.figure import Figure
from matplotlib.image import imread
from sklearn import metrics

import dnaclass
from dnaclass.io.stream import Source
from dnaclass.jobs.classify import Classification
from dnaclass.jobs.compare import Comparison, Votes
from dnaclass.jobs.evaluate import evaluate
from dnaclass.report.margins import DRAWN, LISTED
from dnaclass.report.output import write_plot, write_report
from dnaclass.report.scatter import NAMED, Scatter, Slice, plane_of
from dnaclass.report.style import drawable, readable
from dnaclass.report.views import ClassifyView, CompareView, EvaluateView
from dnaclass.settings import ClassifyOptions, CompareOptions, EvaluateOptions

QUERIES = [DATA / "artificial.fasta", DATA / "natural-composition.tsv"]
ODD_NAMES = ["<script>document.title='x'</script>", r"$\frac{$", "甲类"]


@pytest.fixture(scope="module")
def contest():
    return dnaclass.train(DATA / "training.fasta")


def filled(view, job, paths):
    for batch in job.stream([Source(str(path)) for path in paths], lambda batch: batch):
        view.add(batch)
    return view


def compared(model, *paths):
    job = Comparison(model, CompareOptions())
    return filled(CompareView(job), job, paths)


def classified(model, *paths, **options):
    job = Classification(model, ClassifyOptions(**options))
    return filled(ClassifyView(job), job, paths)


def evaluated(model, path, **options):
    return EvaluateView(evaluate(model, [Source(str(path))], EvaluateOptions(**options)))


def drawn(view, panels=None):
    figure = Figure(layout="constrained")
    caption = view.draw(figure, readable, panels)
    return figure.axes, caption


def page(view):
    file = io.BytesIO()
    write_report(view, file, "dnaclass")
    return file.getvalue().decode()


def figure_texts(html):
    svg = base64.b64decode(re.search(r'base64,([^"]+)', html)[1])
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_contest_figure_names_the_disputed_and_says_what_is_exact(contest):
    (_, near, _, named), caption = drawn(compared(contest, *QUERIES))
    first = ["A30", "A31", "A32", "A33", "A39"]
    assert sorted(text.get_text() for text in near.texts) == [*first, "threshold 0.304504"]
    assert [text.get_text() for text in named.get_yticklabels()] == first
    assert "The euclid line is exact." in caption and "The fisher line is exact." in caption
    assert "The mahalanobis line is a slice" in caption


def test_margins_agree_with_r(contest):
    sample = compared(contest, *QUERIES).sample.rows
    expected = rows((EXPECTED / "contest.tsv").read_text())[20:]
    assert sample["id"].tolist() == [row["id"] for row in expected]
    for method, margins in zip(contest.predictors, sample["margins"].T, strict=True):
        a, b = (np.array([float(row[f"{method}_{c}"]) for row in expected]) for c in "AB")
        assert margins == pytest.approx((b - a) / (a + b), abs=1e-4)


def test_every_record_across_a_drawn_line_is_crossed(contest):
    view = compared(contest, *QUERIES)
    sample, plane = view.sample.drawn(NAMED), plane_of(contest)
    features = plane.lift(sample["point"], contest.summary.means)
    assert plane.place(features) == pytest.approx(sample["point"])
    sides = [each.scorer.rule.costs(features).argmin(1) for each in contest.predictors.values()]
    across = np.transpose(sides) != sample["nearest"]
    assert across.any(axis=0).tolist() == [False, True, False]
    assert (Scatter(view.comparison, sample, readable).misplaced == across[:, 1]).all()


@pytest.mark.parametrize(
    ("table", "column", "exact"),
    [("drought.csv", "class", [True, True, True]), ("iris.csv", "Species", [False, False, True])],
)
def test_exact_boundaries(table, column, exact):
    model = dnaclass.train(DATA / table, label_column=column)
    assert [Slice.of(model, method).is_exact for method in model.predictors] == exact


def test_a_line_that_would_mislead_is_left_out():
    write("five.fa", labelled_fasta(dict.fromkeys("ABCDE", 0.5)))
    _, caption = drawn(compared(dnaclass.train("five.fa", k=3), "five.fa"))
    assert "No line for fisher" in caption and "line is" not in caption


def test_the_sample_is_bounded_and_independent_of_batches(contest):
    values = np.random.default_rng(0).uniform(0.15, 0.35, (6000, 3))
    np.savetxt("big.csv", values, "%.4f", ",", header="na,nt,ng", comments="")
    job = Comparison(contest, CompareOptions())
    whole, fragments = CompareView(job), CompareView(job)
    for votes in job.stream([Source("big.csv")], lambda votes: votes):
        whole.add(votes)
        for start in range(0, len(votes.records), 170):
            part = slice(start, start + 170)
            fragments.add(Votes(votes.records[part], votes.nearest[:, part], []))
    assert whole.sample.rows.tobytes() == fragments.sample.rows.tobytes()
    assert DRAWN < len(whole.sample.rows) <= DRAWN + LISTED
    assert len(whole.tables()[2].rows) == LISTED
    assert np.median(whole.sample.drawn(0)["number"]) == pytest.approx(3000, abs=200)


def test_classify_figure_counts_every_row(contest):
    write("blank.fa", ">blank\nNNNN\n")
    view = classified(contest, QUERIES[0], "blank.fa", method="fisher", keep_outliers=True)
    (shares, confidence), _ = drawn(view)
    assert [text.get_text() for text in shares.texts] == ["9", "11", "1"]
    assert sum(bar.get_height() for bar in confidence.patches) == 20
    assert view.tables()[1].rows == [("no-data", 1)]


def test_evaluate_figure_shows_the_mistake_on_a4(contest):
    sources = [Source(str(DATA / "training.fasta"))]
    view = EvaluateView(evaluate(contest, sources, EvaluateOptions(method="euclid")))
    (matrix, *_, coverage), _ = drawn(view)
    assert matrix.images[0].get_array().tolist() == [[0.9, 0.1], [0, 1]]
    assert coverage.lines[0].get_xydata()[-1].tolist() == [1, 0.95]
    assert view.tables()[2].rows == [["A", "B", 1]]


def test_curves_agree_with_scikit_learn():
    iris = pd.read_csv(DATA / "iris.csv")
    model = dnaclass.train(iris, label_column="Species", columns="Sepal.Width", method="lda")
    (roc, precision), _ = drawn(evaluated(model, DATA / "iris.csv"), ["roc", "precision-recall"])
    truth, found = iris["Species"] == "virginica", model.classify(iris, probabilities=True)
    expected = metrics.roc_curve(truth, found["p_virginica"], drop_intermediate=False)
    assert roc.lines[-1].get_xydata() == pytest.approx(np.transpose(expected[:2]))
    area = metrics.average_precision_score(truth, found["p_virginica"])
    assert precision.lines[-1].get_label() == f"AUPRC {area:.3f}: virginica"


def test_a_plot_has_the_plane_the_disputes_and_no_caption(contest):
    file, view = io.BytesIO(), compared(contest, QUERIES[0])
    write_plot(view, file, "svg")
    texts = [node.text for node in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]
    assert {"A30", "A31", "A32", "A33", "A39"} <= set(texts) and max(map(len, texts)) < 40
    assert len(drawn(view, [])[0]) == 2


def test_two_features_are_drawn_as_they_are():
    table = pd.read_csv(DATA / "drought.csv")
    panels, _ = drawn(compared(dnaclass.train(table), DATA / "drought-new.csv"))
    assert [axes.get_title()[3:11] for axes in panels] == ["Training", "Disputed"]
    points = np.vstack([each.get_offsets() for each in panels[0].collections[:2]])
    assert sorted(points.round(9).tolist()) == sorted(table[["x1", "x2"]].to_numpy().tolist())
    assert (panels[0].get_xlabel(), panels[0].get_ylabel()) == ("x1", "x2")


def test_one_feature_shows_densities_that_cross_at_the_boundary():
    write("t.csv", "x,class\n" + "".join(f"{x},{'ab'[x > 4]}\n" for x in (2, 0, 1.0, 9, 5, 7)))
    [axes], _ = drawn(classified(dnaclass.train("t.csv", method="lda"), "t.csv"), [])
    first, _, boundary = (line.get_xydata() for line in axes.lines[:3])
    assert boundary[0, 0] == pytest.approx(4)
    assert np.nanmax(first[:, 1]) == pytest.approx((2 * np.pi * 2.5) ** -0.5, rel=1e-4)


@pytest.mark.parametrize("count", [1, 2])
def test_selected_features_are_drawn_on_their_own_axes(count):
    iris = ROOT / "data" / "iris.csv"
    model = dnaclass.train(iris, label_column="Species", method="lda", select=count)
    [axes], _ = drawn(classified(model, iris), [])
    names = ["Petal.Length", "Sepal.Width" if count == 2 else "Density"]
    assert [axes.get_xlabel(), axes.get_ylabel()] == names
    points = np.vstack([c.get_offsets() for c in axes.collections if "training" in c.get_label()])
    for column, name in enumerate(names[:count]):
        assert sorted(points[:, column]) == pytest.approx(sorted(pd.read_csv(iris)[name]))


def test_the_page_lists_the_answers(contest):
    html = page(compared(contest, QUERIES[0]))
    assert "<td>fisher</td><td>A</td><td>22, 23, 25, 27, 29, 34, 35, 36, 37</td>" in html


def test_lineages_are_shown_by_rank():
    reference = ROOT / "tests" / "cases" / "headers" / "dada2.fa"
    model = dnaclass.train(reference, method="references")
    (classes, ranks), _ = drawn(classified(model, reference, rank="phylum"), ["classes", "ranks"])
    assert "Firmicutes" in [text.get_text() for text in classes.get_yticklabels()]
    assert [text.get_text() for text in ranks.texts] == ["0", "24", "0", "0", "0", "0", "0"]
    assert "<td>genus</td><td>24</td><td>24</td>" in page(evaluated(model, reference))


def test_the_option_panel():
    assert "takes data, close-up" in refusal("compare", "--panel", "roc", status=2)
    call("compare", QUERIES[0], "--plot", "p.svg", "--panel", "disputes")
    assert "margin" in Path("p.svg").read_text() and "Fisher's" not in Path("p.svg").read_text()


def test_a_thousand_classes_make_a_small_page():
    noise = np.random.default_rng(0).normal(size=(3000, 2))
    lines = [f"{n // 3 + x:.3f},{y:.3f},c{n // 3}\n" for n, (x, y) in enumerate(noise)]
    write("many.csv", "x,y,class\n" + "".join(lines))
    model = dnaclass.train("many.csv", method="euclid")
    html = page(EvaluateView(evaluate(model, [Source("many.csv")], EvaluateOptions())))
    assert len(html) < 300_000 and "100 of 1,000 are shown" in html
    assert "other classes" in figure_texts(html)


@pytest.mark.parametrize("view_of", [compared, classified])
def test_empty_input(contest, view_of):
    assert re.search(r"<h1>.* 0 of 0 r", page(view_of(contest, write("empty.fa", ""))))


@pytest.mark.parametrize(
    ("format", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_plots_are_reproducible(contest, format, start):
    files = io.BytesIO(), io.BytesIO()
    for file in files:
        write_plot(classified(contest, QUERIES[0]), file, format)
    assert files[0].getvalue().startswith(start)
    assert files[0].getvalue() == files[1].getvalue()


def test_names_are_made_readable():
    assert readable("a\x1b\udcff\u202e甲") == r"a\x1b\xff\u202e甲"
    assert readable("start" + "-" * 500 + "end") == "start---…------------end"
    assert drawable("é\U00013000") == r"é\U00013000"


@pytest.fixture(scope="module")
def odd_page(tmp_path_factory):
    """Made by the command, with no home that Matplotlib can write to."""
    folder = tmp_path_factory.mktemp("odd")
    table, model, report = folder / "<i>.csv", folder / "m", folder / "odd.html"
    lines = [f"{n % 3 + n * 0.17:.2f},{n * n % 7},{ODD_NAMES[n % 3]}\n" for n in range(18)]
    write(table, "x,<b>y,class\n" + "".join(lines))
    dnaclass.train(table).save(model)
    (scratch := folder / "scratch").mkdir()
    env = dict.fromkeys(["MPLCONFIGDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"], "")
    env |= {"HOME": str(table), "TMPDIR": str(scratch)}
    pictures = "--report", report, "--plot", folder / "odd.png"
    assert run("compare", "-q", "-m", model, table, *pictures, env=env).stderr == ""
    assert not list(scratch.glob("matplotlib*"))
    return report


def test_users_text_stays_text(odd_page):
    html = odd_page.read_text()
    assert not re.search("<script|<b>|<i>|https?:", html)
    assert {r"training: $\frac{$", "training: 甲类"} <= set(figure_texts(html))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_page_in_chromium(odd_page):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    command = ["chromium", *flags.split(), f"--user-data-dir={Path('profile').resolve()}"]
    command += ["--window-size=1200,1000", "--screenshot=page.png", "--dump-dom", odd_page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    assert "<title>dnaclass: The methods disagree on" in dom
    assert "<td>&lt;script&gt;document.title='x'&lt;/script&gt;</td>" in dom
    assert "<td>甲类</td>" in dom and "<td>&lt;b&gt;y</td>" in dom
    colours = imread("page.png")[..., :3] * 255
    assert (np.abs(colours - [0xE6, 0x9F, 0]).max(axis=2) < 2).sum() > 20  # the figure is shown


def test_the_page_and_the_terminal_give_the_same_measures(contest):
    html = page(evaluated(contest, DATA / "training.fasta", method="euclid"))
    printed = call("evaluate", DATA / "training.fasta", "--method", "euclid").stdout
    assert "<td>MCC</td><td>0.9045</td>" in html and re.search("MCC +0.9045", printed)
    assert "<td>euclid</td><td>95.0%</td>" in html and "<p>Held out by leave-one-out.</p>" in html


def test_one_page_holds_the_contests_formulas_tests_and_figure():
    call("inspect", "--report", "page.html")
    page = Path("page.html").read_text()
    for wanted in (
        "0.934898",
        "0.304504",
        "lambda 0.109839",
        "145.876",
        "M 25.0049",
        "A4 A17",
        "<img",
    ):
        assert wanted in page
