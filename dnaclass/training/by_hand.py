"""The learners for the methods and features that the options name."""

from collections.abc import Callable

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.features.blocks import Block, Blocks
from dnaclass.features.examples import Examples
from dnaclass.runtime.arrays import Floats
from dnaclass.settings import DEFAULT_METHODS, TrainOptions
from dnaclass.training import dense
from dnaclass.training.intake import TrainingSet
from dnaclass.training.learner import Learner
from dnaclass.training.words import DEFAULT_K, WordLearner, WordRecipe

_WITHOUT_POSITIONS = [Block("11"), Block("1111"), Block("111111")]


def named_learners(
    data: TrainingSet,
    sample: Examples,
    priors: Floats,
    options: TrainOptions,
    warn: Callable[[str], None],
) -> list[Learner]:
    """A default method that is too large is skipped with a warning; a named one is an error."""
    methods = options.methods or DEFAULT_METHODS
    if options.is_sparse and not options.methods:
        methods = ["fisher", "bayes"] if options.ks else ["fisher"]
        warn("Skipped euclid and mahalanobis: the features are too many for them.")
    learners: list[Learner] = []
    dense_methods = []
    for method in methods:
        try:
            if method == "bayes":
                recipe = WordRecipe(max(options.ks, default=DEFAULT_K), options.strand or "forward")
                learners.append(WordLearner(recipe, data, priors))
            elif options.is_sparse:
                learners.append(_sparse_fisher(data, sample, priors, options))
            else:
                dense.check_size(method, data, options)
                dense_methods.append(method)
        except TooLargeError as error:
            if options.methods or (method == methods[-1] and not learners and not dense_methods):
                raise
            warn(f"Skipped {method} as too large: {error}")
    if dense_methods:
        learners.insert(0, dense.DenseLearner(dense_methods, data, sample, priors, options))
    return learners


def _sparse_fisher(
    data: TrainingSet, sample: Examples, priors: Floats, options: TrainOptions
) -> Learner:
    from dnaclass.training.blocks import BlockLearner, ByLengthLearner, check_entries

    if options.binned_ks and not data.common_length:
        raise DnaclassError(
            "--positional needs training records of one length. Align and trim them (gaps do not "
            "count), or leave it out."
        )
    free = [Block(pattern) for pattern in ["1" * k for k in options.ks] + options.patterns]
    binned = [Block("1" * k, bin) for k, bin in options.binned_ks]
    strand = options.strand or "forward"
    blocks = Blocks(binned + free, strand, data.common_length or 0)
    check_entries(blocks, data.bases)
    examples = sample if len(sample) == data.count else data.sample(data.count)
    penalty = None
    if options.shrinkage is not None:
        weight = min(max(options.shrinkage, 1e-6), 0.999)
        penalty = weight / (1 - weight)
    learner = BlockLearner(blocks, examples, priors, penalty)
    if not binned:
        return learner
    otherwise = Blocks(free or _WITHOUT_POSITIONS, strand)
    return ByLengthLearner(
        (blocks.length, blocks.length), learner, BlockLearner(otherwise, examples, priors, penalty)
    )
