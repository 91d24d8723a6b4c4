"""Lists, gene sets, binding models and genomes, as people have them."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from fateflow.core.genes import GeneNames
from fateflow.errors import InputError
from fateflow.io.gene_lists import read_gene_list, read_gene_sets, read_orthologues
from fateflow.io.motifs import read_jaspar, read_probound
from fateflow.io.promoters import read_promoters
from fateflow.modules.motifs import log_affinities

JASPAR = ">MA1.1\tSOX9::Cat(var.2)\nA [ 9 0 1 ]\nC [ 1 0 2 ]\nG [ 0 10 3 ]\nT [ 0 0 4 ]\n"
COMPLEMENT = str.maketrans("ACGT", "TGCA")


@pytest.mark.parametrize(
    "content",
    [
        "Sox9\nIns2\nOther\n",
        "\ufeffgene\r\n SOX9 \r\n\r\nins2\r\n",
        "Sox9, Ins2, Other",
        "Sox9 Ins2",
        'c("Sox9",\n  "Ins2")',
        "['Sox9', 'Ins2']",
        "- Sox9\n- Ins2.\n",
        "Up genes,Down genes\nSox9,Ins2\nOther,\n",
        "Sox9\tbinds a cat box\nIns2\tinsulin of the cat\n",
        "gene\tfold\n1\tSox9\t2.5\n2\tIns2\t1.5\n",
        '# From a paper\n"x"\n"Sox9"\n"Ins2"\n',
        "Risk genes\n\nscore;symbol;model\n1,5;SOX9;cat\n2,5;INS2;dog\n",
        "ENSMUSG00000000000.9\nENSMUSG00000000003\n",
    ],
)
def test_a_list_in_any_usual_form_names_the_same_genes(saved, names, content):
    assert names.find_all(read_gene_list(saved("list.txt", content), names, warn=pytest.fail)).tolist() == [0, 3]


@pytest.mark.parametrize("between", [",", ", ", " ", "\t", ";", " | ", "/", '", "'])
@pytest.mark.parametrize("spell", [str, str.upper, str.lower])
def test_every_name_of_a_wrapped_list_is_read(saved, between, spell):
    rng = np.random.default_rng(0)
    fitted = [f"{stem}{number}" for stem in ("Sox", "Nkx2-", "Zfp") for number in range(20)]
    genes = GeneNames(pd.DataFrame(index=fitted))
    for width, others, title in [(6, 0, ""), (7, 300, "Risk genes\n"), (2, 30, "My genes,\n\n"), (500, 30, "Genes: ")]:
        listed = [spell(name) for name in rng.permutation([*fitted, *(f"Other{number}" for number in range(others))])]
        lines = [between.join(listed[start : start + width]) for start in range(0, len(listed), width)]
        assert (
            len(genes.find_all(read_gene_list(saved("list", title + "\n".join(lines)), genes, warn=pytest.fail))) == 60
        )


def test_a_name_keeps_its_own_brackets_and_spaces(saved):
    genes = GeneNames(pd.DataFrame(index=["l(2)gl", "Su(H)", "H2 like"]))
    assert len(genes.find_all(read_gene_list(saved("list", "l(2)gl Su(H)\nH2 like\n"), genes))) == 3


def test_genes_in_a_tables_other_columns_are_named_as_unused(saved, names):
    heard, table = [], "Gene,Binds,p\nSox9,Trp53,0.1\nOther,Ins1,0.2\n"
    assert names.find_all(read_gene_list(saved("table.csv", table), names, warn=heard.append)).tolist() == [0]
    assert "'Trp53', 'Ins1'" in heard[0]


@pytest.mark.parametrize(
    "content",
    [
        "a\tna\tSox9\tIns1\nb\tCat\tIns2\n",
        "a\tSox9\tIns1\nb\tIns2\n",
        "a\tfrom a paper\tSox9, Ins1\nb\t\tIns2\n",
        "a\tSox9,Ins1\nb\tIns2\n",
        "a\tSox9\nb\tIns2\na\tIns1\n",
    ],
)
def test_every_member_of_a_set_is_read_and_no_description(saved, content):
    assert read_gene_sets(saved("sets.gmt", content)) == {"a": ["Sox9", "Ins1"], "b": ["Ins2"]}


@pytest.mark.parametrize("content", ["Trp53\tTP53\nIns1, Ins2\tINS|IDDM\n", "Trp53 TP53\nIns1 IDDM\nIns2 IDDM\n"])
def test_every_pair_of_orthologues_is_read(saved, var, names, content):
    paired = GeneNames(var, read_orthologues(saved("table.txt", content), names))
    assert (paired.find("TP53"), paired.find("IDDM")) == ({1}, {2, 3})


def test_names_that_a_spreadsheet_turned_into_dates_are_pointed_out(saved, names):
    warnings = []
    read_gene_list(saved("list.csv", "Sox9\n2-Sep\n"), names, warn=warnings.append)
    assert "'2-Sep'" in warnings[0]


def test_gene_sets_may_be_gzipped_padded_and_weighted(saved, names):
    content = gzip.compress(b"beta, mature\t\tINS1,1.0\tINS2,1.0\t\t\r\n\r\nduct\thttp://x\tSox9\tSOX9\n")
    sets = read_gene_sets(saved("sets.gmt.gz", content))
    assert {name: names.find_all(genes).tolist() for name, genes in sets.items()} == {
        "beta, mature": [2, 3],
        "duct": [0],
    }


@pytest.mark.parametrize("order", [1, -1])
def test_orthologues_work_in_either_order_and_overrule_a_like_name(saved, order):
    var = pd.DataFrame(index=["Sox9", "Trp53", "Ins1", "Ins2", "Cat"])
    rows = [("mouse", "human"), ("Trp53", "TP53"), ("Ins1", "INS"), ("Ins2", "INS"), ("Cat", "OTHER"), ("Sox9", "")]
    file = saved("table.csv", "\n".join(",".join(row[::order]) for row in rows))
    names = GeneNames(var, read_orthologues(file, GeneNames(var)))
    assert [names.find(name) for name in ("TP53", "INS", "CAT", "Cat", "SOX9")] == [{1}, {2, 3}, set(), {4}, {0}]


def summed_by_hand(sequence, width, log_affinity):
    strands = sequence, sequence.translate(COMPLEMENT)[::-1]
    windows = [strand[start : start + width] for strand in strands for start in range(len(sequence) - width + 1)]
    return sum(np.exp(log_affinity(window)) for window in windows if "N" not in window)


@pytest.fixture
def sequences():
    rng = np.random.default_rng(0)
    return ["".join(rng.choice(list("ACGTN"), 30, p=[0.24] * 4 + [0.04])) for _ in range(5)]


@pytest.mark.parametrize(
    "text", [JASPAR, JASPAR.replace("\n", "\r\n\r\n"), ">MA1.1 SOX9::Cat\n9 0 1\n1 0 2\n0 10 3\n0 0 4"]
)
def test_a_jaspar_matrix_scores_every_window_of_both_strands(saved, sequences, text):
    (motif,) = read_jaspar(saved("motifs.txt", text))
    assert (motif.name, motif.factors) == ("MA1.1", ["SOX9", "Cat"])
    counts = {"A": [9, 0, 1], "C": [1, 0, 2], "G": [0, 10, 3], "T": [0, 0, 4]}

    def log_odds(window):
        return sum(np.log((counts[base][place] + 0.2) / 10.8 / 0.25) for place, base in enumerate(window))

    expected = [summed_by_hand(sequence, 3, log_odds) for sequence in sequences]
    np.testing.assert_allclose(np.exp(log_affinities(motif, sequences)), expected, rtol=1e-5)


def test_a_probound_model_counts_its_pairs_its_letter_order_and_each_mode(saved, sequences):
    rng, letters = np.random.default_rng(0), "TGAC"
    modes = [
        {"mononucleotide": [], "activity": [[0, 5]]},
        {"mononucleotide": rng.normal(size=12), "dinucleotide": [rng.normal(size=32), rng.normal(size=16)]},
        {"mononucleotide": rng.normal(size=16), "dinucleotide": [], "activity": [[0, -1.5]]},
    ]
    model = {"modelSettings": {"letterOrder": letters}, "coefficients": {"bindingModes": modes}}

    def energy(mode):
        def of(window):
            codes = [letters.index(base) for base in window]
            total = sum(mode["mononucleotide"][4 * place + code] for place, code in enumerate(codes))
            for gap, terms in enumerate(mode["dinucleotide"], start=1):
                total += sum(terms[16 * i + 4 * codes[i] + codes[i + gap]] for i in range(len(codes) - gap))
            return total + mode.get("activity", [[0]])[0][-1]

        return of

    (motif,) = read_probound(saved("Nkx2-2.json", json.dumps(model, default=list)))
    expected = [summed_by_hand(s, 3, energy(modes[1])) + summed_by_hand(s, 4, energy(modes[2])) for s in sequences]
    np.testing.assert_allclose(np.exp(log_affinities(motif, sequences)), expected, rtol=1e-5)
    assert motif.factors == ["Nkx2-2"]

    library = [model | {"metadata": {"fit_id": 7, "factors": [{"gene_symbol": "SOX9"}]}}]
    (motif,) = read_probound(saved("library.json", json.dumps(library, default=list)))
    assert (motif.name, motif.factors) == ("ProBound 7", ["SOX9"])


def exon(contig, start, end, strand, gene_id, symbol):
    return f'{contig}\tx\texon\t{start}\t{end}\t.\t{strand}\t.\tgene_id "{gene_id}"; gene_name "{symbol}";\n'


def test_promoters_respect_the_strand_and_the_ends_of_a_sequence(saved, var):
    genome = "".join(np.random.default_rng(0).choice(list("ACGT"), 3000))
    fasta = saved("genome.fa.gz", gzip.compress(f">1 dna\r\n{genome[:1500].lower()}\r\n{genome[1500:]}\r\n".encode()))
    rows = [("1", 900, 950, "+", "a", "Sox9"), ("1", 601, 700, "+", "a", "Sox9"), ("1", 401, 450, "+", "b", "Cat")]
    rows += [("1", *span, "-", "ENSMUSG00000000001.7", "renamed") for span in ((1000, 1100), (1900, 2000))]
    rows += [("1", 5, 50, "+", "c", "Ins1"), ("absent", 900, 950, "+", "d", "Ins2")]
    heard, rows = [], [("patch", 700, 800, "+", "a", "Sox9"), *rows]
    gtf = saved("genes.gtf", "#!v1\n" + "".join(exon(*row) for row in rows))
    promoters = read_promoters(fasta, gtf, var, warn=heard.append)
    assert "'Ins1', 'Ins2'" in heard[0]
    assert promoters == {
        "Sox9": genome[150:750],
        "Trp53": genome[1850:2450].translate(COMPLEMENT)[::-1],
        "Cat": "N" * 50 + genome[:550],
    }


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (lambda file, var: read_gene_list(file, GeneNames(var)), "\n\n", "is empty"),
        (lambda file, var: read_gene_list(file, GeneNames(var)), "Sox9".encode("utf-16"), "not UTF-8"),
        (lambda file, _: read_gene_sets(file), "set,about,Sox9,Ins1\n", "not a GMT file"),
        (lambda file, var: read_orthologues(file, GeneNames(var)), "Sox9\nIns1\n", "has one column"),
        (lambda file, var: read_orthologues(file, GeneNames(var)), "a,b\nc,d\n", "names a fitted gene"),
        (lambda file, _: read_jaspar(file), JASPAR + JASPAR[:-12], "not in JASPAR format at '>MA1.1"),
        (lambda file, _: read_jaspar(file), "MEME version 4\n", "not in JASPAR format"),
        (lambda file, _: read_probound(file), '{"modelSettings": {}}', "no 'coefficients'"),
        (lambda file, _: read_probound(file), JASPAR, "not a ProBound model"),
        (lambda file, var: read_promoters(file, file, var), "1\tx\texon\t1\t9\t.\t+\t.\tID=a\n", "GFF3"),
        (lambda file, var: read_promoters(file, file, var), exon(1, 1, 9, "+", "a", "b"), "none of the fitted"),
        (lambda file, var: read_promoters(file, file, var), exon(1, 1, 9, "+", "a", "Sox9"), "not FASTA"),
    ],
)
def test_a_wrong_file_is_refused_by_its_own_name(saved, var, read, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(saved("mine.txt", content), var)
    assert "mine.txt" in str(refusal.value)


def test_a_genome_with_other_sequence_names_is_refused(saved, var):
    with pytest.raises(InputError, match=r"differently \('1' and 'chr1'"):
        read_promoters(saved("g.fa", ">chr1\nACGT\n"), saved("g.gtf", exon(1, 1, 9, "+", "a", "Sox9")), var)


def test_all_of_jaspar_is_read_and_ctcf_finds_its_site(saved, data, sequences):
    motifs = read_jaspar(saved("jaspar", (data / "genes/jaspar2024_core_vertebrates.jaspar").read_bytes()))
    assert len(motifs) == 879
    ctcf = next(motif for motif in motifs if motif.name.startswith("MA0139"))
    assert log_affinities(ctcf, [*sequences, "TTTTTTGGCCACCAGGGGGCGCTATTTTTT"]).argmax() == len(sequences)
