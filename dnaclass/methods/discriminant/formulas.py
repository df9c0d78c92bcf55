"""The paragraphs in which `inspect` shows the working: formulas, covariances and tests."""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from dnaclass.errors import printable
from dnaclass.io.paragraphs import Formula, Paragraph, Table
from dnaclass.io.rows import DIALECTS

Facts = dict[str, Any]

_SHOWN_CLASSES, _SHOWN_TERMS, _SHOWN_SIDE = 8, 12, 6
_TERMS_IN_A_LINE = 4  # of LaTeX, which does not break maths itself
_LEVEL = 0.05
_DEFINITIONS = {
    "euclidean": "W(x) = m'x - m'm/2",
    "linear": "W(x) = m' S^-1 x - m' S^-1 m / 2",
    "quadratic": "d(x) = (x - m)' S^-1 (x - m)",
}
_ADDED = {"lda": " + ln prior", "qda": " + ln |S| - 2 ln prior"}


class _Line(NamedTuple):
    """A function of x as a sum of terms, each a number times some features."""

    symbol: str
    subscript: str
    terms: list[tuple[float, tuple[str, ...]]]
    digits: str = ".6g"

    def text(self) -> str:
        terms = [self._number(n) + _factors(names, "*{}", printable) for n, names in self.terms]
        return f"{self.symbol}{self.subscript}(x) = {_joined(terms)}"

    def maths(self) -> str:
        escape, terms = DIALECTS["latex"].escape, []
        for place, (number, names) in enumerate(self.terms):
            value, _, power = self._number(number).partition("e")
            value += rf" \times 10^{{{int(power)}}}" if power else ""
            factors = _factors(names, r"\,\text{{{}}}", escape)
            starts_a_line = place and not place % _TERMS_IN_A_LINE
            terms.append(
                "\\\\\n&\\quad " * bool(starts_a_line) + value.replace("inf", r"\infty") + factors
            )
        return (
            f"{self.symbol}{f'_{{{self.subscript}}}' * bool(self.subscript)}(x) &= {_joined(terms)}"
        )

    def _number(self, number: float) -> str:
        return f"{'-' if number < 0 else '+'} {abs(number):{self.digits}}"


def _factors(names: tuple[str, ...], form: str, escape: Callable[[str], str]) -> str:
    written = "".join(form.format(escape(name)) for name in dict.fromkeys(names))
    return written + "^2" * (len(set(names)) < len(names))


def _joined(terms: list[str]) -> str:
    return " ".join(terms).removeprefix("+ ").replace("- ", "-", terms[0].startswith("-"))


def _formula(lines: list[_Line]) -> Formula:
    maths = " \\\\\n".join(line.maths() for line in lines)
    return Formula(
        "\n".join(f"  {line.text()}" for line in lines),
        f"\\begin{{aligned}}\n{maths}\n\\end{{aligned}}",
    )


def _polynomial(symbol: str, index: str, function: Facts, endless: float) -> _Line:
    """`endless` stands for the constant that a prior of 0 makes infinite."""
    matrix, constant = function.get("quadratic", {}), function["constant"]
    terms: list[tuple[float, tuple[str, ...]]] = [
        (matrix[one][two] * (1 + (one != two)), (one, two))
        for one, two in combinations_with_replacement(matrix, 2)
    ]
    terms += [(weight, (name,)) for name, weight in function["weights"].items()]
    return _Line(symbol, index, [*terms, (endless if constant is None else constant, ())])


def working_paragraphs(facts: Facts) -> Iterator[Paragraph]:
    if not facts["formulas"]:
        return
    shown = [list(_rule(name, rule, facts["classes"])) for name, rule in facts["formulas"].items()]
    shown += [list(_covariances(facts["covariances"])), list(_distances(facts["distances"]))]
    yield from (paragraph for each in shown for paragraph in each)
    if not all(shown):
        yield "Larger formulas and matrices, as far as the model keeps them, are in --format json."
    if axes := facts["canonical"][:_SHOWN_CLASSES]:
        yield _matrix("canonical variate", {str(n): axis for n, axis in enumerate(axes, 1)})
    yield "\n".join(_tests(facts["tests"], bool(facts["selected"])))


def _rule(method: str, rule: Facts | None, classes: list[str]) -> Iterator[Paragraph]:
    if not rule or len(classes) > _SHOWN_CLASSES:
        return
    if rule["form"] == "projection":
        yield from _projection(rule, classes)
        return
    functions, is_quadratic = list(rule["functions"].values()), rule["form"] == "quadratic"
    if len(functions[0]["weights"]) > (_SHOWN_SIDE if is_quadratic else _SHOWN_TERMS):
        return
    symbol, worst = ("d", float("inf")) if is_quadratic else ("W", -float("inf"))
    lines = [_polynomial(symbol, str(n), each, worst) for n, each in enumerate(functions, 1)]
    title = "For comparison, with one covariance" if method == "pooled" else method
    whose = {"linear": " and the pooled S", "quadratic": " and its own S"}.get(rule["form"], "")
    whose += ", less a term common to all classes" * rule.get("less_a_common_term", False)
    key = ", ".join(f"{number} = {name}" for number, name in enumerate(classes, 1))
    words = (
        f"{title}: {_DEFINITIONS[rule['form']]}{_ADDED.get(method, '')}, for each class's mean m"
        f"{whose}.\nThe {rule['best']} wins ({key})."
    )
    if "difference" in rule and rule["difference"]["constant"] is not None:
        lines.append(_polynomial("w", "", rule["difference"], 0))
        words += f" So {classes[0]} wins where w = {'d2 - d1' if is_quadratic else 'W1 - W2'} > 0"
        words += ", and w(x) = (x - (m1 + m2)/2)' S^-1 (m1 - m2)" * (
            rule["form"] == "linear" and method != "lda"
        )
        words += "."
    yield words
    yield _formula(lines)


def _projection(rule: Facts, classes: list[str]) -> Iterator[Paragraph]:
    directions = rule.get("directions") or [rule.get("direction", {})]
    if not 0 < len(directions[0]) <= _SHOWN_TERMS:
        return
    terms: list[list[tuple[float, tuple[str, ...]]]]
    terms = [[(weight, (name,)) for name, weight in each.items()] for each in directions]
    centres = {name: [f"{v:.6g}" for v in centre] for name, centre in rule["centres"].items()}
    if "threshold" in rule:
        weights, (first, second) = rule["direction"].values(), centres.values()
        digits = ".6f" if min(map(abs, weights)) > 1e-3 else ".6g"
        vector = ", ".join(format(weight, digits) for weight in weights)
        yield (
            f"fisher: project on the unit vector ({vector}).\n{classes[0]} wins where y(x) > "
            f"{rule['threshold']:.6g}, the threshold halfway between the means at {first[0]} and "
            f"{second[0]}."
        )
        yield _formula([_Line("y", "", terms[0], digits)])
        return
    yield "fisher: project on the canonical variates. The class with the nearest centre wins."
    yield _formula([_Line("y", str(number), each) for number, each in enumerate(terms, 1)])
    header = ["centre", *(f"y{number}" for number in range(1, len(terms) + 1))]
    yield Table(header, [[name, *centre] for name, centre in centres.items()])


def _matrix(title: str, matrix: Facts) -> Table:
    rows = [[name, *(f"{value:.6g}" for value in row.values())] for name, row in matrix.items()]
    return Table([title, *matrix[rows[0][0]]], rows)


def _covariances(covariances: Facts) -> Iterator[Paragraph]:
    pooled, own = covariances["pooled"], covariances["classes"] or {}
    if pooled and len(pooled) <= _SHOWN_SIDE:
        yield _matrix("pooled covariance", pooled)
    for name, matrix in own.items() if len(own) <= _SHOWN_CLASSES else ():
        if 0 < len(matrix) <= _SHOWN_SIDE:
            yield _matrix(f"covariance of {name}", matrix)


def _distances(distances: Facts | None) -> Iterator[Paragraph]:
    if distances and len(distances) == 2:
        first, second = distances
        gap = distances[first][second]
        yield f"Mahalanobis distance between the means: {gap:.6g} (squared, {gap**2:.6g})."
    elif distances and len(distances) <= _SHOWN_CLASSES:
        yield _matrix("Mahalanobis distance", distances)


def _tests(tests: Facts, is_selected: bool) -> Iterator[str]:
    def sentence(name: str, test: Facts, if_significant: str, if_not: str) -> str:
        df = test["df"]
        law = f"F on {df[0]:.7g} and {df[1]:.7g}" if isinstance(df, list) else f"chi-square on {df}"
        p = f"p = {test['p']:.3g}" if test["p"] > 1e-300 else "p < 1e-300"
        follows = if_significant if test["p"] < _LEVEL else if_not
        return f"{name} {test['statistic']:.6g} ({law} df, {p}): {follows}."

    if not tests["wilks"]:
        yield (
            "No tests of significance: they need the ordinary covariance within classes, which is "
            "singular here (as with fewer records than features) or not kept in the model."
        )
        return
    yield sentence(
        "Wilks' lambda",
        tests["wilks"],
        "the class means differ, so a rule has something to go on",
        "the class means are not shown to differ, so a linear rule may do no better than chance",
    )
    if tests.get("hotelling"):
        yield sentence(
            "Hotelling's T squared",
            tests["hotelling"],
            "the two means are further apart than chance would put them",
            "chance could put the two means this far apart",
        )
    if tests["box_m"]:
        yield sentence(
            "Box's M",
            tests["box_m"],
            "the covariances differ, so try one for each class (qda or mahalanobis)",
            "the covariances are not shown to differ, so one will do (lda or fisher)",
        )
    else:
        yield "No Box's M: a class's covariance is singular, or not kept in the model."
    if is_selected:
        yield "The features were selected on these records, so the means' p is too small."
