"""The options of training, checked once for the command line and the API alike."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import TypeAlias

from dnaclass.errors import UsageError, some

UNCLASSIFIED = "unclassified"
CHOICES = {
    "task": ("patterns", "genomes", "amplicons"),
    "strand": ("forward", "both"),
    "covariance": ("class", "pooled"),
    "estimator": ("moment", "mle", "t", "mve"),
    "missing": ("error", "omit"),
    "value": ("share", "records", "abundance"),
}
# The simplest first: this order breaks ties between methods.
TEXTBOOK_METHODS = ("euclid", "fisher", "lda", "mahalanobis", "qda")
METHODS = [*TEXTBOOK_METHODS, "bayes", "motifs", "matches", "references"]
LINEAGE_CONFIDENCE = 0.8  # the cut-off that RDP Classifier and SINTAX recommend
MAX_K = 12
MAX_DENSE_K = 6
MAX_TABULATED_K = 8
MAX_PATTERN_SPAN = 24
MAX_FOLDS = 100
MAX_TOP = 1_000
MAX_CLASSES = 100_000

Path: TypeAlias = str | PathLike[str]
Lengths: TypeAlias = int | str | Iterable[int | str]  # 3, "2-4" or [2, 4]


@dataclass(kw_only=True)
class LabelOptions:
    """Where records get their classes. The fields are the command line's options."""

    labels: Path | Sequence[str] | None = None  # a table, or one label for each record
    label_regex: str | None = None
    label_column: str | None = None
    id_column: str | None = None
    rank: int | str | None = None
    taxonomy: Path | None = None  # the folder of NCBI's taxdump, if the labels are taxids

    def __post_init__(self) -> None:
        self.rank = _checked_rank(self.rank)
        try:
            re.compile(self.label_regex or "")
        except re.error as error:
            raise UsageError(f"--label-regex is no regular expression: {error}.") from None


@dataclass(kw_only=True)
class TrainOptions(LabelOptions):
    """How a model is fitted and validated. The fields are the command line's options."""

    auto: bool = False
    task: str | None = None
    k: Lengths = ()
    gapped: str | Sequence[str] = ()
    positional: Lengths = ()
    strand: str | None = None
    fragment: int | None = None
    method: str | Sequence[str] = ()
    covariance: str = "class"
    prior: str | Mapping[str, float] | Sequence[float] | None = None
    estimator: str = "moment"
    nu: float = 5.0
    tol: float = 1e-4
    shrinkage: float | None = None
    select: int | None = None
    columns: str | Sequence[str] = ()
    subset: Path | None = None
    missing: str = "error"
    folds: int | str | None = None
    holdout: float | None = None
    groups: Path | Mapping[str, str] | None = None  # a table, or the group of each ID
    positive: str | None = None
    keep_held_out: bool = False  # every record's held-out row, as for --cv-output
    outlier_rate: float | None = None
    seed: int = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, choices in CHOICES.items():
            require(
                getattr(self, name, None) in (*choices, None), f"--{name} takes {'|'.join(choices)}"
            )
        self.ks = kmer_lengths(self.k, MAX_K)
        self.patterns = [_checked_pattern(pattern) for pattern in listed(self.gapped)]
        self.binned_ks = _binned_lengths(self.positional)
        self.methods = method_names(self.method)
        self.column_names = listed(self.columns)
        self._by_hand = self.ks or self.patterns or self.binned_ks or self.methods
        self.auto = self.auto or bool(self.task)
        self._check_ranges()
        self._check_combinations()

    @property
    def is_sparse(self) -> bool:
        return bool(self.patterns or self.binned_ks) or max(self.ks, default=0) > MAX_DENSE_K

    @property
    def is_textbook(self) -> bool:
        """Whether every method is a rule of means and covariances."""
        return not self.is_sparse and set(self.methods) <= set(TEXTBOOK_METHODS)

    @property
    def names_a_model(self) -> bool:
        """Whether any option settles what --auto would choose."""
        is_estimated = self.shrinkage is not None or self.estimator != "moment"
        return bool(self._by_hand or self.select or is_estimated or self.folds == "loo")

    def _check_ranges(self) -> None:
        require(2 < self.nu < math.inf, "--nu must be more than 2")
        require(0 < self.tol < 1, "--tol must lie between 0 and 1")
        require(0 <= (self.shrinkage or 0) <= 1, "--shrinkage must be from 0 to 1")
        require(self.holdout is None or 0 < self.holdout < 1, "--holdout must lie between 0 and 1")
        require(0 <= (self.outlier_rate or 0) <= 0.5, "--outlier-rate must be from 0 to 0.5")
        require(self.seed >= 0, "--seed must be 0 or more")
        _require_counts(self, "select", "fragment", "threads")
        folds = str(self.folds or "loo") if self.folds != 0 else ""
        require(
            folds == "loo" or (folds.isdecimal() and 2 <= int(folds) <= MAX_FOLDS),
            f"--folds takes a number from 2 to {MAX_FOLDS}, or loo",
        )

    def _check_combinations(self) -> None:
        require(not (self.folds and self.holdout), "give --folds or --holdout, not both")
        require(
            not (self.binned_ks and self.strand == "both"),
            "--positional needs oriented records, so it cannot go with --strand both",
        )
        require(
            not (self.auto and (self._by_hand or self.shrinkage is not None)),
            f"--{'task' if self.task else 'auto'} chooses -k, --gapped, --positional, --method "
            "and --shrinkage itself",
        )
        for method in self.methods if self.is_sparse else ():
            require(
                method == "fisher" or method not in TEXTBOOK_METHODS,
                f"--method {method} needs -k {MAX_DENSE_K} or less, without --gapped or "
                "--positional",
            )
        require(not (self.auto and self.folds == "loo"), "--auto cannot use --folds loo")
        if self.is_sparse or self.auto:
            remedy = f"needs -k {MAX_DENSE_K} or less, without --gapped, --positional or --auto"
            require(self.select is None, f"--select {remedy}")
            require(self.estimator == "moment", f"--estimator {remedy}")


@dataclass(kw_only=True)
class ClassifyOptions:
    """How records are classified. The fields are the command line's options."""

    method: str | None = None
    scores: bool = False
    probabilities: bool = False
    log_odds: bool = False
    discriminants: bool = False
    positive: str | None = None
    evidence: bool = False
    rank: int | str | None = None
    min_confidence: float | None = None
    min_length: int = 0
    keep_outliers: bool = False
    paired: bool = False
    per_file: bool = False
    window: int | None = None
    step: int | None = None
    with_filename: bool = False
    id_column: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        methods = method_names(self.method or ())
        require(len(methods) < 2, "--method takes one method here; `compare` takes several")
        self.method = methods[0] if methods else None
        self.rank = _checked_rank(self.rank)
        require(0 <= (self.min_confidence or 0) <= 1, "--min-confidence must be from 0 to 1")
        require(self.min_length >= 0, "--min-length must be 0 or more")
        _require_counts(self, "window", "step", "threads")
        require(not (self.evidence and self.per_file), "--evidence cannot go with --per-file")
        require(self.window or not self.step, "--step needs --window")
        for name in ("window", "discriminants") if self.paired or self.per_file else ():
            require(not getattr(self, name), f"--{name} cannot go with --paired or --per-file")


@dataclass(kw_only=True)
class EvaluateOptions(LabelOptions):
    """How labelled records are scored."""

    method: str | None = None
    positive: str | None = None
    min_confidence: float | None = None
    min_length: int = 0
    keep_outliers: bool = False
    threads: int | None = None

    def classifying(self) -> ClassifyOptions:
        shared = {field.name for field in fields(ClassifyOptions)} & vars(self).keys() - {"rank"}
        return ClassifyOptions(**{name: getattr(self, name) for name in shared})


@dataclass(kw_only=True)
class CompareOptions:
    """Which methods are compared, and what is shown."""

    method: str | Sequence[str] = ()
    all: bool = False
    scores: bool = False
    with_filename: bool = False
    id_column: str | None = None
    threads: int | None = None


@dataclass(kw_only=True)
class ExplainOptions:
    """How calls are explained."""

    method: str | None = None
    top: int = 5
    per_base: bool = False
    id_column: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        require(1 <= self.top <= MAX_TOP, f"--top must be from 1 to {MAX_TOP:,}")


def check_positive(name: str | None, classes: Sequence[str]) -> None:
    if name is not None:
        require(len(classes) == 2, f"--positive needs two classes, not {len(classes):,}")
        require(str(name) in classes, f"--positive takes one of {some(classes)}, not {name}")


def _checked_rank(rank: int | str | None) -> int | str | None:
    """A number, or else a name."""
    if rank is None:
        return None
    text = str(rank).strip()
    is_number = text.lstrip("+-").isdecimal()
    require(int(text) >= 1 if is_number else text, "--rank must be 1 or more, or a rank's name")
    return int(text) if is_number else text


def _require_counts(options: object, *names: str) -> None:
    for name in names:
        value = getattr(options, name)
        require(value is None or 1 <= value <= 10**12, f"--{name} must be from 1 to 10^12")


def require(condition: object, message: str) -> None:
    if not condition:
        raise UsageError(message + ".")


def fraction(text: str) -> float:
    """0.25 or 1/4. 1/0 is NaN, which lies in no range."""
    above, _, below = text.partition("/")
    return float(above) / (float(below or 1) or math.nan)


def listed(values: Lengths) -> list[str]:
    """One value, several, or several with commas between them."""
    if isinstance(values, int | str):
        return [part.strip() for part in str(values).split(",") if part.strip()]
    return [str(value) for value in values]


def method_names(names: str | Sequence[str]) -> list[str]:
    """In any case, and with commas between them."""
    found = list(dict.fromkeys(listed(",".join(listed(names)).lower())))
    for name in found:
        require(name in METHODS, f"there is no method {name}; choose from {', '.join(METHODS)}")
    return found


def kmer_lengths(values: Lengths, most: int, option: str = "-k") -> list[int]:
    lengths: set[int] = set()
    for value in listed(",".join(listed(values))):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", value)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        require(
            1 <= first <= last <= most,
            f"{option} takes lengths from 1 to {most}, such as 3 or 2-4, not {value}",
        )
        lengths.update(range(first, last + 1))
    return sorted(lengths)


def _binned_lengths(values: Lengths) -> list[tuple[int, int]]:
    """`1-3` is those lengths at each position; `5:6` is 5-mers in bins of six positions."""
    pairs = []
    for value in listed(values):
        lengths, _, width = value.partition(":")
        width = width or "1"
        require(width.isdecimal() and int(width) > 0, f"--positional takes K or K:BIN, not {value}")
        pairs += [(k, int(width)) for k in kmer_lengths(lengths, MAX_K, "--positional")]
    return sorted(set(pairs))


def _checked_pattern(pattern: str) -> str:
    require(
        re.fullmatch("1([01]*1)?", pattern)
        and pattern.count("1") <= MAX_K
        and len(pattern) <= MAX_PATTERN_SPAN,
        f"--gapped takes a pattern such as 1101011, which starts and ends with 1 and has at most "
        f"{MAX_K} ones in {MAX_PATTERN_SPAN} places, not {pattern}",
    )
    return pattern
