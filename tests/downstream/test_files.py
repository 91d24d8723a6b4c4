"""Lists, gene sets, binding models and genomes, as people have them."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from fateflow.downstream.inputs.names import GeneNames

from fateflow.errors import InputError
from fateflow.io.gene_lists import read_gene_list, read_gene_sets, read_orthologues
from fateflow.io.motifs import log_affinities, read_jaspar, read_probound
from fateflow.io.promoters import read_promoters

JASPAR = ">MA1.1\tSOX9::Cat(var.2)\nA [ 9 0 1 ]\nC [ 1 0 2 ]\nG [ 0 10 3 ]\nT [ 0 0 4 ]\n"
COMPLEMENT = str.maketrans("ACGT", "TGCA")


@pytest.mark.parametrize(
    "content",
    [
        "Sox9\nIns2\nOther\n",
        "\ufeffgene\r\n SOX9 \r\n\r\nins2\r\n",
        "Sox9, Ins2, Other",
        "Sox9 Ins2",
        '# From a paper\n"x"\n"Sox9"\n"Ins2"\n',
        "Risk genes\n\nscore;symbol;model\n1,5;SOX9;cat\n2,5;INS2;dog\n",
        "ENSMUSG00000000000.9\nENSMUSG00000000003\n",
    ],
)
def test_a_list_in_any_usual_form_names_the_same_genes(upload, names, content):
    assert read_gene_list(upload("list.txt", content), names, pytest.fail).tolist() == [0, 3]


def test_names_that_a_spreadsheet_turned_into_dates_are_pointed_out(upload, names):
    warnings = []
    read_gene_list(upload("list.csv", "Sox9\n2-Sep\n"), names, warnings.append)
    assert "'2-Sep'" in warnings[0]


def test_gene_sets_may_be_gzipped_padded_and_weighted(upload, names):
    content = gzip.compress(b"beta, mature\t\tINS1,1.0\tINS2,1.0\t\t\r\n\r\nduct\thttp://x\tSox9\tSOX9\n")
    sets = read_gene_sets(upload("sets.gmt.gz", content), names)
    assert {name: genes.tolist() for name, genes in sets.items()} == {"beta, mature": [2, 3], "duct": [0]}


@pytest.mark.parametrize("order", [1, -1])
def test_orthologues_work_in_either_order_and_overrule_a_like_name(upload, order):
    var = pd.DataFrame(index=["Sox9", "Trp53", "Ins1", "Ins2", "Cat"])
    rows = [("mouse", "human"), ("Trp53", "TP53"), ("Ins1", "INS"), ("Ins2", "INS"), ("Cat", "OTHER"), ("Sox9", "")]
    file = upload("table.csv", "\n".join(",".join(row[::order]) for row in rows))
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
def test_a_jaspar_matrix_scores_every_window_of_both_strands(upload, sequences, text):
    (motif,) = read_jaspar(upload("motifs.txt", text))
    assert (motif.name, motif.factors) == ("MA1.1", ["SOX9", "Cat"])
    counts = {"A": [9, 0, 1], "C": [1, 0, 2], "G": [0, 10, 3], "T": [0, 0, 4]}

    def log_odds(window):
        return sum(np.log((counts[base][place] + 0.2) / 10.8 / 0.25) for place, base in enumerate(window))

    expected = [summed_by_hand(sequence, 3, log_odds) for sequence in sequences]
    np.testing.assert_allclose(np.exp(log_affinities(motif, sequences)), expected, rtol=1e-5)


def test_a_probound_model_counts_its_pairs_its_letter_order_and_each_mode(upload, sequences):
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

    (motif,) = read_probound(upload("models/Nkx2-2.json", json.dumps(model, default=list)))
    expected = [summed_by_hand(s, 3, energy(modes[1])) + summed_by_hand(s, 4, energy(modes[2])) for s in sequences]
    np.testing.assert_allclose(np.exp(log_affinities(motif, sequences)), expected, rtol=1e-5)
    assert motif.factors == ["Nkx2-2"]

    library = [model | {"metadata": {"fit_id": 7, "factors": [{"gene_symbol": "SOX9"}]}}]
    (motif,) = read_probound(upload("library.json", json.dumps(library, default=list)))
    assert (motif.name, motif.factors) == ("ProBound 7", ["SOX9"])


def exon(contig, start, end, strand, gene_id, symbol):
    return f'{contig}\tx\texon\t{start}\t{end}\t.\t{strand}\t.\tgene_id "{gene_id}"; gene_name "{symbol}";\n'


def test_promoters_respect_the_strand_and_the_ends_of_a_sequence(upload, names):
    genome = "".join(np.random.default_rng(0).choice(list("ACGT"), 3000))
    fasta = upload("genome.fa.gz", gzip.compress(f">1 dna\r\n{genome[:1500].lower()}\r\n{genome[1500:]}\r\n".encode()))
    rows = [("1", 900, 950, "+", "a", "Sox9"), ("1", 601, 700, "+", "a", "Sox9"), ("1", 401, 450, "+", "b", "Cat")]
    rows += [("1", *span, "-", "ENSMUSG00000000001.7", "renamed") for span in ((1000, 1100), (1900, 2000))]
    rows += [("1", 5, 50, "+", "c", "Ins1"), ("absent", 900, 950, "+", "d", "Ins2")]
    promoters = read_promoters(fasta, upload("genes.gtf", "#!v1\n" + "".join(exon(*row) for row in rows)), names)
    assert promoters == {
        0: genome[150:750],
        1: genome[1850:2450].translate(COMPLEMENT)[::-1],
        4: "N" * 50 + genome[:550],
    }


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (lambda file, names: read_gene_list(file, names, print), "\n\n", "is empty"),
        (lambda file, names: read_gene_list(file, names, print), "Sox9".encode("utf-16"), "not UTF-8"),
        (read_gene_sets, "set,about,Sox9,Ins1\n", "not a GMT file"),
        (read_orthologues, "Sox9\nIns1\n", "has one column"),
        (read_orthologues, "a,b\nc,d\n", "names a fitted gene"),
        (lambda file, _: read_jaspar(file), JASPAR + JASPAR[:-12], "not in JASPAR format at '>MA1.1"),
        (lambda file, _: read_jaspar(file), "MEME version 4\n", "not in JASPAR format"),
        (lambda file, _: read_probound(file), '{"modelSettings": {}}', "no 'coefficients'"),
        (lambda file, _: read_probound(file), JASPAR, "not a ProBound model"),
        (lambda file, names: read_promoters(file, file, names), "1\tx\texon\t1\t9\t.\t+\t.\tID=a\n", "GFF3"),
        (lambda file, names: read_promoters(file, file, names), exon(1, 1, 9, "+", "a", "b"), "none of the fitted"),
        (lambda file, names: read_promoters(file, file, names), exon(1, 1, 9, "+", "a", "Sox9"), "not FASTA"),
    ],
)
def test_a_wrong_file_is_refused_by_its_own_name(upload, names, read, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(upload("mine.txt", content), names)
    assert "mine.txt" in str(refusal.value)


def test_a_genome_with_other_sequence_names_is_refused(upload, names):
    with pytest.raises(InputError, match=r"differently \('1' and 'chr1'"):
        read_promoters(upload("g.fa", ">chr1\nACGT\n"), upload("g.gtf", exon(1, 1, 9, "+", "a", "Sox9")), names)


def test_all_of_jaspar_is_read_and_ctcf_finds_its_site(upload, data, sequences):
    motifs = read_jaspar(upload("jaspar", (data / "genes/jaspar2024_core_vertebrates.jaspar").read_bytes()))
    assert len(motifs) == 879
    ctcf = next(motif for motif in motifs if motif.name.startswith("MA0139"))
    assert log_affinities(ctcf, [*sequences, "TTTTTTGGCCACCAGGGGGCGCTATTTTTT"]).argmax() == len(sequences)
