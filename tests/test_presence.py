"""Which genomes a sample holds, and how much of each, against mixtures of known make-up."""

import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from command import buffers, call, profile, shares
from conftest import DATA, ROOT, mutated, random_dna, reverse_complement, rows, write
from xopen import xopen

from dnaclass.methods.genomes.coverage import Genomes
from dnaclass.methods.genomes.profile import MatchSets

RAGOUT = Path("/usr/share/doc/ragout/examples")


def reads(mixture, seed=0):
    """150 bases each, from (genome, count) pairs, with 0.5% errors."""
    rng, found = random.Random(seed), []
    for genome, count in mixture:
        starts = rng.choices(range(len(genome) - 150), k=count)
        text = mutated("".join(genome[start : start + 150] for start in starts), 0.005, rng)
        found += [f">r\n{text[at : at + 150]}\n" for at in range(0, len(text), 150)]
    return write("reads.fa", "".join(found))


def train_on(**genomes):
    files = [write(f"{name}.fa", f">{name}\n{bases}\n") for name, bases in genomes.items()]
    call("train", "--auto", *files)


def diverged(genome, distance, rng):
    """Each gene differs at a rate of its own."""
    genes = (genome[at : at + 1000] for at in range(0, len(genome), 1000))
    return "".join(mutated(gene, rng.gammavariate(4, distance / 4), rng) for gene in genes)


def match_sets(*sets):
    """Each is the classes that fit best, and a number of records."""
    members = [2 * label + 1 for labels, _ in sets for label in labels]
    keys, sizes = np.array([(hash(labels), len(labels)) for labels, _ in sets]).T
    return MatchSets(keys, sizes, np.array(members), np.array([[n for _, n in sets]] * 2, float))


def test_ties_go_by_depth_and_only_to_classes_that_are_there():
    # At equal depth, 0 has 200 of its 1,000 to itself and 1 has 100 of its 900.
    sets = match_sets(((0,), 200), ((1,), 100), ((0, 1, 2), 1600), ((2, 3), 7))
    records, _ = sets.shared_out(np.array([1000.0, 900, 0, 0]))
    assert records == pytest.approx([1000, 900, 0, 0], abs=0.01)


def test_merged_sets_keep_their_counts():
    merged = MatchSets.merged([match_sets(((0, 1), 2), ((2,), 5)), match_sets(((0, 1), 4))])
    members = np.split(merged.members >> 1, np.cumsum(merged.sizes)[:-1])
    assert dict(zip(map(tuple, members), merged.amounts[0], strict=True)) == {(0, 1): 6, (2,): 5}


class TestGenomes:
    def test_close_strains_get_the_reads_that_they_share(self):
        rng = random.Random(0)
        ancestor = random_dna(120_000, rng=rng)
        strains = {name: mutated(ancestor, 0.001, rng) for name in "abc"}
        train_on(**strains)
        unknown = random_dna(50_000, rng=rng)
        sample = reads([(strains["a"], 6000), (strains["b"], 2000), (unknown, 2000)])
        estimates = {"c": 0, **shares(sample)}
        assert estimates == pytest.approx(
            {"a": 0.6, "b": 0.2, "c": 0, "unclassified": 0.2}, abs=0.02
        )
        with buffers(50_000):
            assert shares(sample, "-t", 3) == pytest.approx(shares(sample))

    def test_evenly_mutated_genomes_get_nothing_of_the_unknown(self):
        rng = random.Random(1)
        a, b, unknown = (random_dna(120_000, rng=rng) for _ in range(3))
        train_on(a=a, b=b)
        found = shares(reads([(a, 2000), (mutated(b, 0.013, rng), 2000), (unknown, 4000)]))
        assert found == pytest.approx({"a": 0.25, "b": 0.25, "unclassified": 0.5}, rel=0.01)

    @pytest.mark.skipif(not RAGOUT.is_dir(), reason="needs Debian's ragout-examples")
    def test_other_strains_among_unknown_species(self):
        def genome(path):
            with xopen(RAGOUT / f"{path}.fasta.gz", threads=0) as lines:
                return "".join(line.strip() for line in lines if line[0] != ">").upper()

        train_on(
            saureus=genome("S.Aureus/references/COL"),
            hpylori=genome("H.Pylori/references/SJM180"),
            vcholerae=genome("V.Cholerae/references/O395"),
        )
        sample = {
            "S.Aureus/references/N315": 9000,
            "H.Pylori/references/ELS37": 1000,
            "E.Coli/references/DH1": 10_000,
        }
        found = shares(reads([(genome(path), count) for path, count in sample.items()]))
        assert found == pytest.approx(
            {"saureus": 0.45, "hpylori": 0.05, "unclassified": 0.5}, rel=0.12
        )

    def test_a_relative_and_a_shared_gene_get_no_row_but_a_rare_species_does(self):
        rng = random.Random(2)
        near, carrier, rare = (random_dna(n, rng=rng) for n in (60_000, 100_000, 600_000))
        train_on(near=near, carrier=carrier, rare=rare)
        sample = reads([(mutated(near, 0.075, rng), 2000), (carrier[:5000], 500), (rare, 40)])
        result = call("profile", sample)
        assert [row["class"] for row in rows(result.stdout)] == ["rare", "unclassified"]
        assert re.search(r"about 9[23]\.\d% identical", result.stderr)

    def test_depth_breadth_identity_and_abundance_are_those_simulated(self):
        rng = random.Random(3)
        large, small = random_dna(120_000, rng=rng), random_dna(30_000, rng=rng)
        train_on(large=large, small=small)
        sample = reads([(mutated(large, 0.02, rng), 800), (small, 1800)])
        columns = ("depth", "breadth", "identity", "abundance")
        found = [[float(row[name]) for name in columns] for row in profile(sample)[:2]]
        assert found[0] == pytest.approx([9, 1, 1, 0.9], rel=0.02)
        assert found[1] == pytest.approx([1, 1 - np.exp(-1), 0.98, 0.1], rel=0.15)
        assert found[1][2] == pytest.approx(0.98, abs=0.005)
        wide = profile(sample, "--wide", "--value", "records")
        assert sum(int(row["reads"]) for row in wide) == 2600

    def test_duplicates_and_overlapping_mates_do_not_hide_a_thin_species(self):
        rng = random.Random(4)
        train_on(a=(genome := random_dna(400_000, rng=rng)), b=random_dna(50_000, rng=rng))
        inserts = [genome[at : at + 170] for at in rng.choices(range(399_000), k=200)] * 3
        write("1.fa", "".join(f">r\n{each[:150]}\n" for each in inserts))
        write("2.fa", "".join(f">r\n{reverse_complement(each)[:150]}\n" for each in inserts))
        assert shares("--paired", "1.fa", "2.fa")["a"] == pytest.approx(1)

    def test_errors_in_very_deep_reads_do_not_make_a_relative_the_species(self):
        rng = random.Random(5)
        train_on(a=(virus := random_dna(6_000, rng=rng)), b=random_dna(6_000, rng=rng))
        assert shares(reads([(mutated(virus, 0.07, rng), 40_000)])) == {"unclassified": 1}
        assert shares(reads([(mutated(virus, 0.02, rng), 4_000)]))["a"] > 0.98

    def test_several_genomes_of_a_class_in_one_file_count_apart(self):
        rng = random.Random(6)
        core = random_dna(30_000, rng=rng)
        strains = [mutated(core, 0.02, rng) for _ in range(5)]
        write("a.fa", "".join(f">s{n}\n{each}\n" for n, each in enumerate(strains)))
        call("train", "--task", "genomes", "a=a.fa")
        [row, _] = profile(reads([(strains[3], 1000)]))
        assert [float(row["depth"]), float(row["identity"])] == pytest.approx([5, 1], rel=0.02)


class TestShares:
    def test_reads_too_diverged_to_match_still_count(self):
        rng = random.Random(7)
        a, b, unknown = (random_dna(150_000, rng=rng) for _ in range(3))
        train_on(a=a, b=b)
        sample = reads([(a, 4000), (diverged(b, 0.05, rng), 8000), (unknown, 4000)])
        [found, *_] = profile(sample)
        assert int(found["records"]) < 7500
        assert float(found["share"]) == pytest.approx(0.5, abs=0.012)

    def test_missing_genes_are_replaced_but_missing_contigs_are_not(self):
        rng = random.Random(8)
        genome, contaminant, own, unknown = (
            random_dna(size, rng=rng) for size in (200_000, 30_000, 20_000, 100_000)
        )
        write("a.fa", f">chromosome\n{genome}\n>contaminant\n{contaminant}\n")
        call("train", "--task", "genomes", "a=a.fa")
        strain = genome[:90_000] + own + genome[110_000:]
        assert shares(reads([(strain, 6000), (unknown, 6000)]))["a"] == pytest.approx(0.5, abs=0.01)

    def test_two_strains_of_one_class_are_not_taken_for_sequencing_errors(self):
        rng = random.Random(9)
        a, b, unknown = (random_dna(100_000, rng=rng) for _ in range(3))
        train_on(a=a, b=b)
        strains = [(mutated(b, 0.02, rng), 3000) for _ in range(2)]
        found = shares(reads([(a, 3000), *strains, (unknown, 3000)]))
        assert found == pytest.approx({"a": 0.25, "b": 0.5, "unclassified": 0.25}, abs=0.015)

    def test_long_reads_of_an_absent_class_s_relative_do_not_go_to_a_distant_class(self):
        rng = random.Random(10)
        present = random_dna(100_000, rng=rng)
        absent = mutated(present, 0.17, rng)
        train_on(present=present, absent=absent)
        sources = [present] * 160 + [mutated(absent, 0.07, rng)] * 40
        starts = rng.choices(range(95_000), k=len(sources))
        cuts = (each[at : at + 5000] for each, at in zip(sources, starts, strict=True))
        found = shares(write("long.fa", "".join(f">r\n{each}\n" for each in cuts)))
        assert found == pytest.approx({"present": 0.8, "unclassified": 0.2}, abs=0.01)


class TestThinCoverage:
    def test_a_relative_is_not_judged_by_its_best_reads_alone(self):
        rng = random.Random(11)
        deep, thin = random_dna(30_000, rng=rng), random_dna(1_500_000, rng=rng)
        train_on(deep=deep, thin=thin)
        times = []
        for genome in diverged(thin, 0.08, rng), diverged(thin, 0.045, rng):
            samples = (reads([(deep, 1000), (genome, 200)], seed) for seed in range(10))
            times.append(sum("thin" in shares(sample) for sample in samples))
        assert times[0] <= 2  # the mean of 130 reads is within two errors of the boundary
        assert times[1] == 10

    def test_a_relative_of_several_references_is_not_judged_by_the_best_of_them(self):
        rng = random.Random(13)
        ancestor = random_dna(400_000, rng=rng)
        train_on(**{name: diverged(ancestor, 0.04, rng) for name in "abcde"})
        relative = diverged(ancestor, 0.04, rng)
        found = [len(shares(reads([(relative, 100)], seed))) - 1 for seed in range(10)]
        assert sum(found) <= 2

    def test_another_class_s_unlisted_relative_does_not_hide_a_rare_species(self):
        rng = random.Random(14)
        rare, other = ([random_dna(1000, rng=rng) for _ in range(600)] for _ in range(2))
        other[::4] = (mutated(gene, 0.06, rng) for gene in rare[::4])
        train_on(rare="".join(rare), other="".join(other))
        relative = diverged("".join(other), 0.08, rng)
        assert [*shares(reads([(relative, 8000)]))] == ["unclassified"]
        assert [*shares(reads([(relative, 8000), ("".join(rare), 60)]))] == [
            "rare",
            "unclassified",
        ]

    def test_a_shared_gene_and_a_rare_neighbour_s_stray_hits_make_no_species(self):
        rng = random.Random(15)
        rare = random_dna(1_000_000, rng=rng)
        absent = mutated(rare, 0.14, rng) + (gene := random_dna(5000, rng=rng))
        train_on(rare=rare, absent=absent)
        assert [*shares(reads([(rare, 150), (gene, 1500)]))] == ["rare", "unclassified"]

    def test_a_stranger_s_reads_on_one_gene_do_not_hide_a_rare_species(self):
        rng = random.Random(12)
        train_on(rare=(rare := random_dna(1_500_000, rng=rng)), b=random_dna(30_000, rng=rng))
        genes = [(rare[at : at + 170], 2) for at in range(50_000, 1_500_000, 400_000)]
        assert "rare" in shares(reads([(rare, 40), *genes]))


def test_markers_saved_without_their_contigs_open_as_one_contig_each():
    state = {"labels": [0], "lengths": [90], "starts": [0, 4], "markers": None, "slots": 8}
    assert Genomes.restore(state, 1).contigs == [0, 4]


def test_an_index_of_format_2_profiles_by_its_calls():
    model = ("-m", ROOT / "tests" / "models" / "format2-matches.dnaclass")
    query = DATA / "artificial.fasta"
    calls = Counter(row["class"] for row in rows(call("classify", *model, query).stdout))
    assert len(calls) == 3
    assert {row["class"]: int(row["records"]) for row in profile(*model, query)} == calls


def test_a_targeted_panel_is_not_explained_as_another_species():
    rng = random.Random(16)
    train_on(a=(genome := random_dna(600_000, rng=rng)), b=random_dna(30_000, rng=rng))
    result = call(
        "profile", reads([(genome[at : at + 600], 60) for at in range(0, 600_000, 12_000)])
    )
    assert [row["class"] for row in rows(result.stdout)] == ["unclassified"]
    assert "amplified" in result.stderr


def test_a_recombinant_does_not_make_up_for_the_reads_that_its_donor_got():
    rng = random.Random(17)
    donor, unknown = (random_dna(100_000, rng=rng) for _ in range(2))
    train_on(donor=donor, other=(other := mutated(donor, 0.1, rng)))
    recombinant = mutated(donor[:30_000] + other[30_000:], 0.015, rng)
    found = shares(reads([(donor, 10_000), (recombinant, 5000), (unknown, 5000)]))
    assert found["unclassified"] == pytest.approx(0.25, abs=0.01)
