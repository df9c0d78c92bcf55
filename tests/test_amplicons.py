"""The family of nearest references: its kernels against Biopython, and its calls on markers."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from Bio import Align
from Bio.SeqIO.FastaIO import SimpleFastaParser
from command import call, refusal
from conftest import (
    EXTERNAL,
    ROOT,
    labelled_fasta,
    needs_external,
    random_dna,
    reverse_complement,
    rows,
    write,
)
from sklearn.linear_model import LogisticRegression
from xopen import xopen

from dnaclass.io.texts import Texts
from dnaclass.methods.amplicons.calibration import References
from dnaclass.methods.amplicons.neighbours import EDITS, ERRORS, PRIVATE, SPAN, VARIABLE
from dnaclass.methods.amplicons.reference import Library, encoded
from dnaclass.stats.logistic import fit_choice

CASES = ROOT / "tests" / "cases"


def mutated(bases, rate, rng):
    return "".join(rng.choice("ACGT".replace(b, "")) if rng.random() < rate else b for b in bases)


def fasta(records):
    return "".join(f">{title}\n{bases}\n" for title, bases in records)


def read_fasta(path):
    with xopen(path) as file:
        return list(SimpleFastaParser(file))


def classified(model, records, *options):
    return rows(call("classify", "-m", model, write("q.fa", fasta(records)), *options).stdout)


def references_of(sequences):
    """Each is a class."""
    texts, numbers = Texts.of(sequences), np.arange(len(sequences))
    library = Library.with_room_for(texts.sizes)
    library.put(numbers, texts)
    library.index(np.ones(len(library), bool))
    return References(library, numbers, np.ones_like(numbers), numbers[:, None])


def compared(references, *queries):
    """For each query: its first neighbour's class, the bases that count, and the differences."""
    near = references_of(references).near(encoded(*map(Texts.of, queries)))
    spans, own = near.by_query[:, SPAN], near.by_query[:, PRIVATE] + near.by_query[:, ERRORS]
    return near.labels[:, 0].tolist(), spans.tolist(), (own + near.by_place[:, 0, EDITS]).tolist()


@pytest.mark.usefixtures("both_ways")
class TestKernels:
    def test_differences_are_those_of_an_optimal_alignment(self):
        rng = random.Random(0)
        genes = [random_dna(rng.randrange(500, 700), rng=rng) for _ in range(8)]
        aligner = Align.PairwiseAligner(mismatch_score=-1, match_score=0, gap_score=-1)
        queries, expected = [], []
        for number, gene in enumerate(genes):
            piece = gene[17 * number :][:200]
            query = mutated(piece, 0.03, rng)
            query = query[:60] + query[61:130] + "ACG"[: number % 4] + query[130:]
            expected.append(-aligner.score(piece, query))
            queries.append(reverse_complement(query).lower() if number % 2 else query)
        assert compared(genes, queries)[::2] == (list(range(8)), expected)

    def test_errors_are_told_from_differences_that_the_relatives_have_too(self):
        gene = "".join(random.Random(4).choices("ACG", k=300))

        def with_t(*places):
            return "".join("T" if at in places else base for at, base in enumerate(gene))

        query = with_t(50, 200)
        near = references_of([gene, with_t(50, 100, 150)]).near(encoded(Texts.of([query])))
        edits = dict(zip(near.labels[0].tolist(), near.by_place[0, :, EDITS], strict=True))
        assert (edits[0], edits[1]) == (1, 2)
        assert near.by_query[0, [VARIABLE, PRIVATE, ERRORS]].tolist() == [3, 0, 1]

    def test_long_gaps_and_adapters_do_not_shift_the_rest(self):
        rng = random.Random(5)
        gene = random_dna(400, rng=rng)
        queries = [gene[50:150] + gene[210:330], gene[50:200] + random_dna(60, rng=rng)]
        _, spans, differences = compared([gene], queries)
        assert spans == pytest.approx([220, 150], abs=4)
        assert max(differences) <= 2

    def test_only_what_both_have_seen_is_compared(self):
        gene = random_dna(400, rng=random.Random(1))
        queries = [gene, gene[:150] + "N" + gene[151:250], gene[:50], ""]
        found = compared([gene[100:200] + "NNRY" + gene[204:300]], queries)
        assert found[1:] == ([196, 145, 0, 0], [0] * 4)

    @pytest.mark.parametrize("gap", [60, -60])
    def test_mates_are_aligned_apart_whether_or_not_they_overlap(self, gap):
        gene = random_dna(500, rng=random.Random(2))
        first, second = gene[50:150], reverse_complement(gene[150 + gap : 250 + gap])
        _, spans, differences = compared([gene], [first, second], [second, first])
        assert spans == [200, 200]
        assert max(differences) <= 1

    def test_strands_get_one_answer_on_repeats_and_a_damaged_index(self):
        """Interpreted kernels raise on any index that is out of bounds."""
        rng = random.Random(3)
        units = [random_dna(rng.choice([1, 2, 5, 13, 30]), rng=rng) for _ in range(8)]
        texts = ["".join(rng.choices([*units, "N"], k=rng.randrange(1, 30))) for _ in range(24)]
        known, both = references_of(texts[:8]), Texts.of([*texts, *map(reverse_complement, texts)])
        np.testing.assert_array_equal(*np.split(known.near(encoded(both)).by_place, 2))
        library, noise = known.library, np.random.default_rng(0)
        library.offsets = noise.integers(-20, len(library.postings) + 20, len(library.offsets))
        library.postings = noise.integers(0, 2**16, len(library.postings), np.uint16)
        library.packed = noise.integers(0, 256, len(library.packed), np.uint8)
        assert len(known.near(encoded(both[:8])).labels) == 8


def test_references_that_lie_outside_their_array_are_refused():
    library = references_of(["ACGT" * 10] * 2).library
    with pytest.raises(ValueError, match="do not fit"):
        Library.restore(replace(library, lengths=library.lengths + 2).state(), 1)


def test_logistic_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(300, 3))
    is_true = terms @ [2, -1, 0] + rng.logistic(size=300) > 0
    theirs = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-9).fit(terms, is_true)
    ours = fit_choice(terms, np.arange(300), is_true, np.zeros(3), np.full(3, 2.0))
    np.testing.assert_allclose(ours, theirs.coef_[0], atol=0.03)


def case(name):
    """The rows of a case's queries, by the kind that starts their IDs, each with its `truth`."""
    summary = call("train", "--auto", CASES / name / "ref.fa.xz", "-o", "m").stderr
    kinds = {}
    for row in rows(call("classify", "-m", "m", CASES / name / "q.fa").stdout):
        kind, truth, *_ = f"{row['id']}|".split("|")
        kinds.setdefault(kind, []).append(row | {"truth": truth})
    return kinds, summary


class TestCases:
    def test_a_class_of_one_reference_gets_its_copies_and_their_pieces(self):
        kinds, _ = case("rare-classes")
        assert all(row["class"] in (row["truth"], "unclassified") for row in kinds["exact"])
        assert sum(row["class"] == row["truth"] for row in kinds["exact"]) >= 97
        queries = read_fasta(CASES / "rare-classes" / "q.fa")
        fragments = classified("m", [(id, bases[10:-10]) for id, bases in queries if "exact" in id])
        assert sum(row["class"] == row["id"].split("|")[1] for row in fragments) >= 90

    def test_a_small_reference_refuses_what_it_does_not_cover(self):
        kinds, _ = case("small-reference")
        assert all(row["class"] == row["truth"] for row in kinds.pop("v4"))
        refused = {(row["class"], row["note"]) for kind in kinds.values() for row in kind}
        assert refused == {("unclassified", "outlier")}

    def test_identical_references_share_the_confidence(self):
        kinds, summary = case("identical-references")
        [skew], [twin] = kinds["skew"], kinds["twin"]
        assert (skew["nearest"], skew["class"], twin["note"]) == ("SkewA", "unclassified", "tie")
        assert 0.3 < float(skew["confidence"]) <= 0.6  # three records against two, or a new class
        assert "Conflicting labels: 2 sequences" in summary

    def test_short_references_compete_with_long_ones(self):
        for kind in case("partial-references")[0].values():
            assert all(row["nearest"] == row["truth"] for row in kind)
            assert all(row["class"] in (row["truth"], "unclassified") for row in kind)
            assert sum(row["class"] == row["truth"] for row in kind) >= 15


@pytest.fixture(scope="module")
def marker(tmp_path_factory):
    """A model of 6 families of 5 genera, with half of the genes reversed; and each taxon's gene."""
    rng, folder = random.Random(0), tmp_path_factory.mktemp("marker")
    genes, references = {"K": random_dna(600, rng=rng)}, []
    for family in (f"K;F{n}" for n in range(6)):
        genes[family] = mutated(genes["K"], 0.1, rng)
        for genus in (f"{family};G{family[-1]}{n}" for n in range(5)):
            genes[genus] = mutated(genes[family], 0.04, rng)
            for member in range(4):
                gene = mutated(genes[genus], 0.005, rng)
                title = (
                    f"{genus[-3:]}.{member};tax=k:{genus.replace(';F', ',f:F').replace(';', ',g:')}"
                )
                references.append((title, reverse_complement(gene) if member % 2 else gene))
    genes["unnamed"] = mutated(genes["K;F0;G00"], 0.005, rng)
    references.append(("unnamed;tax=k:K,f:F0,g:uncultured", genes["unnamed"]))
    call("train", write(folder / "ref.fa", fasta(references)), "-o", folder / "model")
    return folder / "model", genes


class TestLineages:
    def test_a_call_goes_as_deep_as_is_safe(self, marker):
        (model, genes), rng = marker, random.Random(1)
        queries = {
            "K;F1;G12": mutated(genes["K;F1;G12"], 0.005, rng),
            "K;F2;G23": reverse_complement(genes["K;F2;G23"][200:400]),
            "K;F3": mutated(genes["K;F3"], 0.04, rng),
            "K": mutated(genes["K"], 0.1, rng),
            "K;F0;G00": mutated(genes["unnamed"], 0.004, rng),
            "unclassified": random_dna(600, rng=rng),
        }
        assert [row["class"] for row in classified(model, queries.items())] == list(queries)

    def test_noise_adapters_and_joined_mates_keep_the_genus(self, marker):
        (model, genes), rng = marker, random.Random(6)
        gene = genes["K;F3;G31"]
        queries = [
            mutated(gene, 0.04, rng),
            gene[:300] + "G" * 60,
            gene[:300] + "N" * 10 + gene[200:],
        ]
        assert {row["class"] for row in classified(model, enumerate(queries))} == {"K;F3;G31"}

    def test_evidence_names_the_reference_and_its_identity(self, marker):
        model, _ = marker
        title, gene = read_fasta(model.parent / "ref.fa")[8]
        changed = gene[:300] + "ACGT"["ACGT".index(gene[300]) - 1] + gene[301:]
        near, none = classified(model, [("q", changed), ("n", "NNN")], "--evidence")
        assert (near["reference"], near["candidates"]) == (title, "K;F0;G02")
        assert float(near["identity"]) == pytest.approx(599 / 600, abs=1e-4)
        assert none["identity"] == none["reference"] == none["candidates"] == ""

    def test_a_tie_of_many_classes_is_weighed_whole(self):
        rng = random.Random(7)
        gene = random_dna(300, rng=rng)
        tied = [(f"r{n} k__K;g__{'AB'[n >= 12]};s__S{n}", gene) for n in range(300)]
        others = [(f"o{n} k__K;g__C{n};s__T{n}", mutated(gene, 0.1, rng)) for n in range(30)]
        call("train", write("ref.fa", fasta(tied + others)), "-o", "m")
        assert classified("m", [("q", gene)])[0]["class"] == "K;B"

    def test_records_without_a_marker_get_a_note(self, marker):
        model, genes = marker
        primed = genes["K"][:18] + random_dna(300, rng=random.Random(2))
        found = classified(model, enumerate(["", "N" * 50, "ACGTAC", "G" * 300, primed]))
        assert [row["note"] for row in found] == ["no-data"] * 3 + ["outlier"] * 2

    def test_a_contig_is_called_by_the_gene_in_it(self, marker):
        (model, genes), rng = marker, random.Random(3)
        contig = random_dna(23_456, rng=rng) + genes["K;F4;G41"] + random_dna(9_000, rng=rng)
        assert classified(model, [("contig", contig)])[0]["class"] == "K;F4;G41"

    def test_pairs_are_called_and_whole_files_refused(self, marker):
        model, genes = marker
        gene = genes["K;F5;G50"]
        mates = [gene[100:220], reverse_complement(gene[350:470])]
        files = [write(f"R{n}.fa", fasta([("pair", mate)])) for n, mate in enumerate(mates, 1)]
        assert (
            rows(call("classify", "-m", model, "--paired", *files).stdout)[0]["class"] == "K;F5;G50"
        )

    def test_a_file_gets_the_class_of_its_records_unless_they_differ(self, marker):
        model, genes = marker
        one, two = ("a", genes["K;F1;G10"]), ("b", genes["K;F5;G50"])
        files = [
            write("pure", fasta([one] * 3)),
            write("both", fasta([one, one, two])),
            write("none", ""),
        ]
        found = rows(call("classify", "-m", model, "--per-file", *files).stdout)
        assert [row["class"] for row in found] == ["K;F1;G10", "unclassified", "unclassified"]
        assert [row["note"] for row in found] == ["", "mixed", "no-data"]

    def test_explain_names_the_closest_reference_with_its_identity(self, marker):
        model, genes = marker
        query = write("q.fa", fasta([("q", genes["K;F1;G10"])]))
        identities = {
            id: np.mean(np.array([*strand]) == [*genes["K;F1;G10"]])
            for id, gene in read_fasta(model.parent / "ref.fa")
            for strand in [reverse_complement(gene) if id[4] in "13" else gene]
        }
        first, *others = rows(call("explain", "-m", model, query).stdout)
        assert float(first["value"]) == pytest.approx(max(identities.values()))
        assert float(first["contribution"]) > 0
        for row in (first, *others[:-2]):
            [identity] = (v for name, v in identities.items() if name.startswith(row["feature"]))
            assert float(row["value"]) == pytest.approx(identity, abs=0.004)

    def test_probabilities_sum_to_one(self, marker):
        model, genes = marker
        queries = enumerate([genes["K;F1"], genes["K;F1;G10"], "A" * 99])
        for row in classified(model, queries, "--probabilities"):
            shares = {name[2:]: float(v) for name, v in row.items() if name.startswith("p_")}
            assert sum(shares.values()) == pytest.approx(1, abs=1e-4)
            assert shares[row["nearest"]] == max(shares.values())


def method_for(records, *options):
    call("train", write("train.fa", records), "-o", "m", *(options or ["--auto"]))
    return json.loads(call("inspect", "-m", "m", "--format", "json").stdout)["primary"]


class TestChoice:
    def test_overlapping_pieces_of_genomes_are_no_markers(self):
        rng = random.Random(0)
        genomes = {name: random_dna(2_000, rng=rng) for name in "AB"}
        fragments = [(f"r class={n}", genomes[n][rng.randrange(1_800) :][:200]) for n in "AB" * 60]
        assert method_for(fasta(fragments)) != "references"

    def test_classes_that_one_site_decides_go_to_a_general_model(self):
        rng = random.Random(0)
        gene = random_dna(200, rng=rng)
        clades = [mutated(gene, 0.05, rng) for _ in range(60)]
        strains = [mutated(clade, 0.005, rng) for clade in clades for _ in range(2)]
        records = [
            (f"r{n} class={site}", strain[:95] + gene[95:100] + site + gene[101:106] + strain[106:])
            for n, strain in enumerate(strains)
            for site in rng.choice("AC")
        ]
        assert method_for(fasta(records)) != "references"

    @pytest.mark.parametrize(("length", "stray"), [(2_500, 0), (600, 15_000)])
    def test_long_genes_and_a_stray_genome_stay_whole(self, length, stray):
        rng = random.Random(0)
        gene = random_dna(length, rng=rng)
        genes = [mutated(gene, 0.08, rng) for _ in range(12)]
        references = [random_dna(stray, rng=rng) + genes[0], *genes[1:]]
        assert (
            method_for(fasta((f"r{n} class=S{n}", g) for n, g in enumerate(references)))
            == "references"
        )
        found = classified("m", enumerate(genes))
        assert [row["class"] for row in found] == [f"S{n}" for n in range(12)]

    def test_it_can_be_named_for_any_sequences_but_no_table(self):
        unrelated = labelled_fasta({"A": 0.3, "B": 0.7}, count=3)
        assert method_for(unrelated, "--method", "references") == "references"
        found = rows(call("classify", "-m", "m", "train.fa").stdout)
        assert [row["class"] for row in found] == [*"AAABBB"]
        table = write("t.csv", "x,class\n1.5,A\n0.2,A\n3.1,B\n4.7,B\n")
        assert "needs sequences" in refusal("train", "--method", "references", table)

    def test_the_model_does_not_depend_on_the_threads(self, marker):
        model, _ = marker
        call("train", model.parent / "ref.fa", "--threads", 1, "-o", "one")
        assert model.read_bytes() == Path("one").read_bytes()


def test_classes_of_one_size_do_not_give_themselves_away():
    """Genera that are alike by construction can only be guessed, in training as in use."""
    rng = random.Random(0)
    gene = random_dna(300, rng=rng)
    records = [(f"r{n} class=G{n // 3}", mutated(gene, 0.02, rng)) for n in range(24)]
    call("train", "--method", "references", write("ref.fa", fasta(records)), "-o", "m")
    report = json.loads(call("inspect", "-m", "m", "--format", "json").stdout)
    assert report["held_out"]["references"]["accuracy"] < 0.4


@needs_external
def test_confidence_holds_on_fungi_that_the_references_lack():
    records = read_fasta(EXTERNAL / "taxonomy" / "unite-sample.fasta.gz")
    call("train", write("ref.fa", fasta(records[::2])), "-o", "m")
    named = [record for record in records[1::2] if "gen_Incertae" not in record[0]]
    calls = zip(named, classified("m", named, "--rank", "genus"), strict=True)
    right = [
        f"g:{r['class'].split(';')[-1]}," in title
        for (title, _), r in calls
        if r["rank"] == "genus"
    ]
    assert len(right) > 0.4 * len(named)
    assert np.mean(right) > 0.93
