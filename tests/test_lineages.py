"""References as they ship: their headers and tables, placeholders, ranks and spellings."""

import lzma
import re

import numpy as np
import pytest
from command import buffers, call, refusal
from conftest import EXTERNAL, ROOT, needs_external, write
from hypothesis import given
from hypothesis import strategies as st
from test_labels import fasta, patterned, table, trained

import dnaclass
from dnaclass.io.reader import read
from dnaclass.io.stream import Source
from dnaclass.labels.labeller import Labeller
from dnaclass.settings import LabelOptions
from dnaclass.taxonomy.lineages import label_key
from dnaclass.taxonomy.tree import Taxonomy

CASES = ROOT / "tests" / "cases"
USUAL = ["domain", "phylum", "class", "order", "family", "genus"]
GENERA = [
    "Bacteria;Actinobacteria;Actinomycetia;Streptomycetales;Streptomycetaceae;Streptomyces",
    "Bacteria;Firmicutes;Bacilli;Bacillales;Bacillaceae;Bacillus",
    "Bacteria;Proteobacteria;Gammaproteobacteria;Enterobacterales;Enterobacteriaceae;Escherichia",
]
FAMILY = "Bacteria;Firmicutes;Bacilli;Bacillales;Bacillaceae"


def labelled(path, model=None, **options):
    """Each record's class, or None, and the labeller."""
    source, codes = Source(str(path)), []
    labeller = Labeller([source], LabelOptions(**options), "train", model=model)
    for batch in read(source):
        ids = batch.identifiers(None)
        found = labeller.label(source, batch, ids, np.ones(len(batch), np.bool_))
        labeller.refuse_unlabelled(batch, ids, found)
        codes += found.tolist()
    labeller.finish()
    return [labeller.names[code] if code >= 0 else None for code in codes], labeller


def of_labels(*labels, **options):
    return labelled(patterned("s{n}", labels=labels), labels=labels, **options)


@pytest.mark.parametrize("name", ["SILVA", "GTDB", "UNITE", "SINTAX", "DADA2", "RDP"])
def test_headers_of_each_reference(name):
    path = CASES / "headers" / f"{name.lower()}.fa"
    sizes, said = trained(path, "--rank", "genus")
    assert sizes == dict.fromkeys(GENERA, 8) and f"Header format: {name}" in said
    with buffers(16):
        assert labelled(path, rank=6)[0] == labelled(path, rank="Genus")[0]


@pytest.mark.parametrize(
    ("name", "count", "one"),
    [
        ("silva", 4, "Clostridium sensu stricto 13"),
        ("dada2", 5, "Candidatus Beta"),
        ("sintax", 3, "Salix"),
    ],
)
def test_names_hold_spaces(name, count, one):
    names = labelled(CASES / "headers" / f"{name}-spaces.fa", rank="genus")[1].names
    assert len(names) == count and one in [lineage.split(";")[-1] for lineage in names]


@pytest.mark.parametrize("path", sorted(CASES.glob("label-tables/*.[tc]*")), ids=lambda p: p.name)
def test_each_kind_of_table(path):
    found, labeller = labelled(path.with_name("plain.fa"), labels=path, rank="genus")
    assert sorted(labeller.names) == GENERA and labeller.ranks[1:] == USUAL[1:]
    assert found.count(None) == (12 if re.match("placeholder|mothur", path.name) else 0)


@pytest.mark.parametrize(
    ("header", "lineage"),
    [
        (
            f"A1.1.9 {FAMILY};Bacillus;Bacillus cereus ATCC 14579",
            f"{FAMILY};Bacillus;Bacillus cereus",
        ),
        (f"A1.1.9 {FAMILY};Bacillus;marine bacterium 7", f"{FAMILY};Bacillus"),
        ("A1.1.9 Bacteria;Firmicutes;Bacilli;uncultured bacterium", "Bacteria;Firmicutes;Bacilli"),
        (
            "A1.1.9 Eukaryota;A;B;C;D;E;F;G;Mus;Mus musculus (mouse)",
            "Eukaryota;A;B;C;D;E;F;G;Mus;;;;;Mus;Mus musculus",
        ),
        ("U1|k__Fungi;p__Ascomycota;c__unidentified|SH1.08FU", "Fungi;Ascomycota"),
        ("40 X8.1 a clone k__Bacteria; p__P; c__; o__; f__; g__; s__; otu_41", "Bacteria;P"),
        ("x;size=3;tax=d:Bacteria,p:P(0.99),g:G;", "Bacteria;P;;;;G"),
        (f"x;{FAMILY};size=3", FAMILY),
        (f"x a strain; its name\t{FAMILY.replace(';', '; ')}", FAMILY),
        ("x\tRoot;Bacteria;P;C;Subidae;Oales;Subineae;Faceae;G", "Bacteria;P;C;Oales;Faceae;G"),
        ("Bacteria;", "Bacteria"),
        (
            'S1 a clone; K2\tLineage=Root;rootrank;Bacteria;domain;"P";phylum;C;class;Subidae;'
            "subclass;O;order;F;family;unclassified_F;",
            "Bacteria;P;C;O;F",
        ),
        (
            "M1.1.<1.>658\troot_1;superkingdom_Eukaryota_2759;phylum_P_6;class_C_7;subclass_S_8;"
            "order_O_9;family_F_10;genus_G_11;species_G alba_12",
            "Eukaryota;P;C;O;F;G;G alba",
        ),
        (f"A1.1.9 {FAMILY};Bacillus;Homo sapiens (human)", f"{FAMILY};Bacillus"),
        ("A1.1.9 Bacteria;P;C;Chloroplast;Zea mays", "Bacteria;P;C;Chloroplast"),
        (f"A1.1.9 {FAMILY};Aus-Bus;Bus albus K-12", f"{FAMILY};Aus-Bus;Bus albus"),
    ],
)
def test_headers_of_other_releases(header, lineage):
    full = "y d__Archaea;p__P;c__C;o__O;f__F;g__G;s__S"
    assert labelled(fasta("s.fa", header, full))[0][0] == lineage


@pytest.mark.parametrize(
    "description",
    [
        "Vibrio sp. 16S gene, partial sequence; ITS, complete sequence; and 23S gene",
        "Vibrio; strain {n}",
        "len=60; cov=3; circular=no",
    ],
)
def test_descriptions_with_semicolons_are_no_lineages(description):
    files = [patterned(f"s{{n}} {description}", f"{name}.fa") for name in "XY"]
    assert trained(*files)[0] == {"X": 5, "Y": 5}


@pytest.mark.parametrize(
    "name",
    [
        *["uncultured", "Uncultured bacterium", "unidentified", "NA", "", "g__", "Unknown Genus"],
        *["Incertae Sedis", "Bacillaceae_gen_Incertae_sedis", "Bacillaceae_unclassified(100)"],
        *[
            "Bacillaceae_sp",
            "Bacillaceae sp. 12",
            "Bacillaceae_ge",
            "Bacillaceae_X",
            "gut metagenome",
        ],
    ],
)
def test_a_placeholder_teaches_only_the_ranks_above(name):
    labels = f"{FAMILY};{name};", GENERA[1]
    assert of_labels(*labels)[0] == [FAMILY, GENERA[1]]
    assert of_labels(*labels, rank="genus")[0] == [None, GENERA[1]]


@pytest.mark.parametrize("name", ["Clostridium_X", "Bacillus sp002345675", "Nanus", "Spirosoma"])
def test_names_that_only_look_like_placeholders(name):
    assert of_labels(f"{FAMILY};{name}", GENERA[0])[0][0] == f"{FAMILY};{name}"


PR2 = "Eukaryota;TSAR;Alveolata;Dinoflagellata;Dinophyceae;Peridiniales;Peridiniales_X;Gus;Gus_alba"
MIDORI2 = "Eukaryota_2759;Discosea_5;Flabellinia_1;order_Vannellidae_9;Vannellidae_9;Gus_2"
FUNGUS = "Eukaryota;Amorphea;Fungi;Ascomycota;Pezizomycotina;Eurotiomycetes;Eurotiomycetidae"


@pytest.mark.parametrize(
    ("database", "header", "names"),
    [
        ("SILVA", f"A1.1.9 {FUNGUS};Oales;Faceae;Gus;Mus alba", "Ascomycota,Oales,Faceae,Gus,"),
        ("SILVA", "A1.1.9 Bacteria;Bacillati;P;C;O;F;Gus;Gus alba", "P,O,F,Gus,Gus alba"),
        ("SILVA", "A1.1.9 Bacteria;P;C;Faceae;Gus;uncultured bacterium", "P,,Faceae,Gus,"),
        ("SILVA", "A1.1.9 Bacteria;Planctomycetes;C;O;F;G;metagenome", "Planctomycetes,O,F,G,"),
        ("RESCRIPt", "x d__B; p__P; c__C; o__Oales; f__Oales; g__Oales", "P,Oales,,,"),
        ("GTDB", "x d__B;p__P;c__C;o__O;f__UBA1;g__Gus_CF;s__", "P,O,UBA1,Gus_CF,"),
        ("GTDB for DADA2", "Bacteria;P;C;O;F;G;G_a(RS_GCF_000012125_1", "P,O,F,G,G_a"),
        ("GTDB for DADA2", "Bacteria;P;C;O;F;G;G_a(GB_GCA_000012125.1)", "P,O,F,G,G_a"),
        ("MIDORI2", f"M1.1.<1.>6###root_1;{MIDORI2};Gus a_3", "Discosea,,Vannellidae,Gus,Gus a"),
        ("MIDORI2", "M1\troot_1;domain_Eukaryota_2759;clade_Sar_6;genus_G_7", ",,,G,"),
        ("PR2", f"{PR2};", ",Peridiniales,,Gus,Gus_alba"),
        ("PR2", PR2.replace(";", ":plas;") + ":plas", ",Peridiniales:plas,,Gus:plas,Gus_alba:plas"),
        ("PR2", f"A1_U|18S_rRNA|nucleus||{PR2.replace(';', '|')}", ",Peridiniales,,Gus,Gus_alba"),
        ("BOLD", "A-1|COI-5P|Costa Rica|Animalia,P,C,O,F,Sinae,G,G a,None", "P,O,F,G,G a"),
        ("BOLD", "A-1|COI-5P|None|Animalia,P,C,O,F,None,Tini,G,None,None", "P,O,F,G,"),
        ("RDP", "x\tRoot;Bacteria;P;C;O;O_Incertae_Sedis_XI;G", "P,O,O_Incertae_Sedis_XI,G,"),
        ("DADA2", "Eukaryota;P;C;O;Soidea;Fidae;G;", "P,O,Fidae,G,"),
        ("DADA2", "Animalia;P;C;O;Tachinidae;Pales;", "P,O,Tachinidae,Pales,"),
        ("DADA2", "Fungi;Pmycota;Pmycotina;C;Oales;Faceae;G;", "Pmycota,Oales,Faceae,G,"),
        ("DADA2", "Eukaryota;P;C;O;Faceae;G;G a;G a K12", "P,O,Faceae,G,G a"),
    ],
)
def test_each_database_keeps_its_names_at_their_ranks(database, header, names):
    [lineage], labeller = labelled(fasta("s.fa", header))
    found = dict(zip(labeller.ranks, lineage.split(";"), strict=True))
    ranks = "phylum", "order", "family", "genus", "species"
    assert ",".join(found.get(rank, "") for rank in ranks) == names
    assert f"format: {database}" in " ".join(labeller.remarks)
    model = Taxonomy([lineage], labeller.ranks)
    assert labelled(fasta("s.fa", header), model=model)[0] == [lineage]


@pytest.mark.parametrize(
    "taxa",
    [
        ["k__Bacteria; p__P; c__; o__O", "k__Bacteria; p__Q; c__C; o__R"],
        ["d__Bacteria;p__P", "d__Archaea;p__Q"],
        [GENERA[0], f"{FUNGUS};Oales;Faceae;Gus"],
    ],
)
def test_qiime_taxa_are_spelt_as_in_the_reference(taxa):
    bases = ["".join(np.random.default_rng(n).choice(list("ACGT"), 200)) for n in range(2)]
    reference = write("r.fa", "".join(f">s{n}\n{bases[n % 2]}\n" for n in range(12)))
    call("train", reference, "--labels", table(*taxa * 6))
    rows = call("classify", reference, "--format", "qiime").stdout.splitlines()
    assert [row.split("\t")[1] for row in rows[1:3]] == taxa


def test_clades_do_not_count_in_the_number_of_a_rank():
    labels = GENERA[0], GENERA[1], f"{FUNGUS};Oales;Faceae;Gus"
    found, labeller = of_labels(*labels, rank=6)
    assert found[2].endswith(";Gus") and labeller.ranks[-1] == "genus"
    assert Taxonomy(found, labeller.ranks).depth_of(6) == len(labeller.ranks) > 6


def test_a_prefix_outranks_its_position():
    found, labeller = of_labels("d__B;p__P;g__G", "d__B;p__P;c__C;g__H", "k__B;f__F")
    assert found == ["B;P;;;G", "B;P;C;;H", "B;;;F"]
    assert labeller.ranks == ["domain", "phylum", "class", "family", "genus"]


@pytest.mark.parametrize(
    ("lineage", "genus"),
    [
        ("Arthropoda;Insecta;Diptera;Culicidae;Aedes;Aedes aegypti", "Aedes"),
        (
            "Eukaryota;TSAR;Alveolata;Ciliophora;Oligo;Peniculida;Parameciidae;Paramecium;P_a",
            "Paramecium",
        ),
        ("d__Eukaryota;k__Fungi;p__P;c__C;o__O;f__F;g__Mycena;s__M_a", "Mycena"),
        ("k__Bacteria|p__P|c__C|o__O|f__F|g__G|s__S", "G"),
        ("D_0__Bacteria;D_1__P;D_2__C;D_3__O;D_4__F;D_5__G;D_6__S", "G"),
    ],
)
def test_the_genus_is_found_at_any_depth(lineage, genus):
    [name], labeller = of_labels(lineage, rank="genus")
    assert name.split(";")[-1] == genus and labeller.ranks[-2:] == ["family", "genus"]


@pytest.mark.parametrize(("labels", "rank"), [("AABB", "genus"), (GENERA, "species"), (GENERA, 9)])
def test_a_rank_that_the_labels_lack(labels, rank):
    arguments = patterned("s{n}", labels=labels), "--labels", table(*labels), "--rank", rank
    assert f"no rank {rank}" in refusal("train", *arguments)


def test_homonyms_stay_apart_and_spare_labels_are_counted():
    labels = ["d__A;f__Moraceae;g__Morus", "d__A;f__Sulidae;g__Morus"] * 3
    sizes, said = trained(patterned("s{n}"), "--labels", table(*labels))
    assert sizes == {"A;Moraceae;Morus": 3, "A;Sulidae;Morus": 2}
    assert "1 name with conflicting parents: Morus" in said and "1 spare label in t.tsv" in said


SPELLINGS = st.builds(
    lambda root, prefixes, mark, around, space, end: root + mark.join(
        prefix * prefixes + around.format(name.replace(" ", space))
        for prefix, name in zip(["d__", "p__", "c__"], ["Bacteria", "P q", "C"], strict=True)
    ) + end,
    st.sampled_from(["", "Root;"]),
    st.booleans(),
    st.sampled_from([";", "; ", " ; "]),
    st.sampled_from(["{}", '"{}"', "{}(97)", "{} "]),
    st.sampled_from([" ", "_", "  "]),
    st.sampled_from(["", ";", "; ", ";o__", ";uncultured"]),
)  # fmt: skip


@given(SPELLINGS, SPELLINGS)
def test_spellings_of_a_lineage_are_one_class(one, other):
    assert label_key(one) == label_key(other) == "bacteria;p q;c"
    assert len(of_labels(one, other)[1].names) == 1
    model = Taxonomy(["Bacteria;P_q;C", "Archaea"], USUAL[:3])
    assert of_labels(one, model=model)[0] == ["Bacteria;P_q;C"]
    assert of_labels(one, model=Taxonomy([other.strip(), "x;y"]))[0] == [other.strip()]


def test_signs_keep_flat_labels_apart():
    labels = ["CD4+", "CD4-", "-1", "1", "1.1", "1.10", "unknown", "a;b"]
    found, labeller = of_labels(*labels)
    assert found == labels and not labeller.ranks and len(set(map(label_key, labels))) == 8


@pytest.mark.parametrize("other", ["unite", "sintax", "dada2", "rdp"])
def test_evaluate_reads_another_references_spelling(other):
    model = dnaclass.train(CASES / "headers" / "gtdb.fa", rank="genus", method="bayes")
    found = model.evaluate(CASES / "headers" / f"{other}.fa")
    assert [each["records"] for each in found["classes"].values()] == [8, 8, 8]


def test_a_new_genus_is_spelt_as_the_model_spells_its_family():
    model = Taxonomy(["B;F_1;G"], ["kingdom", "family", "genus"])
    assert of_labels("d__B;p__P;f__F 1;g__New;s__x", model=model)[0] == ["B;F_1;New"]


def test_ranks_beside_sequences_in_a_table():
    rows = "".join(f"ACGTACGTAC{'G' * n},Fungi,C,{'GH'[n % 2]}\n" for n in range(4))
    found, labeller = labelled(write("t.csv", "sequence,Kingdom,Class,Genus\n" + rows))
    assert found[:2] == ["Fungi;C;G", "Fungi;C;H"] and "Kingdom, Class, Genus" in labeller.reading


@pytest.mark.parametrize(
    "content",
    ['"Genus","Family",""\n"G","F","s0"\n', '"","ASV","Family","Genus"\n"1","s0","F","G"\n'],
)
def test_the_ids_among_columns_of_ranks(content):
    assert labelled(fasta("s.fa", "s0"), labels=write("t.csv", content))[0] == ["F;G"]


def test_no_suggested_command_makes_a_class_of_a_placeholder():
    headers = [f"s{n}_{name}" for n, name in enumerate(["Mycena_sp", "Morus_sp", "Salix_alba"] * 2)]
    assert "--label-regex" not in refusal("train", fasta("s.fa", *headers))


@needs_external
def test_the_unite_sample():
    found, labeller = labelled(EXTERNAL / "taxonomy" / "unite-sample.fasta.gz")
    assert len(found) == 5000 and None not in found and labeller.ranks[0] == "kingdom"
    assert not re.search("Incertae|_sp$", "\n".join(labeller.names), re.M)


@needs_external
def test_the_rdp_reference():
    path = EXTERNAL / "taxonomy" / "rdp-reference.fasta.xz"
    with lzma.open(path, "rt") as file:
        lineages = [line.split()[1].split(";") for line in file if line[0] == ">"]
    filler = re.compile(r"incertae_sedis(?!_[IVX]+$)", re.I)  # a numbered group is a taxon
    named = ([n * (not filler.search(n)) for n in lineage] for lineage in lineages)
    assert labelled(path)[0] == [";".join(names).rstrip(";") for names in named]


def test_an_odd_semicolon_leaves_labels_flat():
    found, labeller = of_labels("wild type", "mutant; heat")
    assert (found, labeller.ranks) == (["wild type", "mutant; heat"], [])
    assert of_labels(FAMILY, "Archaea", "Unassigned")[1].ranks == USUAL[:5]


def test_the_summary_of_dada2s_table_with_sequences_as_row_names():
    body = (f"{'ACGTTGCAAC'[n:] * 9},{GENERA[n % 2].replace(';', ',')}\n" for n in range(6))
    _, said = trained(write("t.csv", f",{','.join(USUAL)}\n" + "".join(body)))
    assert "Sequences from the column 1." in said and "not used" not in said
