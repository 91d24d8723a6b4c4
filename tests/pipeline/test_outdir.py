"""What a run does to an --outdir that is in use. One launch plays every case, and copies files where tasks would."""

import json
import shutil
from dataclasses import dataclass, field

import pytest

from fateflow.io.provenance import write_summary
from fateflow.report.command import OUR_POLICY
from fateflow.settings.base import Settings
from sequencing import ROOT

PLAYER = f"""
include {{ stepsToPublish }} from '{ROOT}/main'
include {{ claimOutdir }} from '{ROOT}/workflows/outdir'
include {{ resolveParameters }} from '{ROOT}/workflows/parameters'

workflow {{
    files('*/options.json').each {{ path ->
        def options = resolveParameters(new groovy.json.JsonSlurper().parseText(path.text))
        try {{
            claimOutdir(options, stepsToPublish(options))
            ['cp', '-R', "${{path.parent}}/new/.", options.outdir].execute().waitFor()
        }}
        catch (Exception refusal) {{
            def cause = org.codehaus.groovy.runtime.StackTraceUtils.extractRootCause(refusal)
            path.resolveSibling('refusal').text = cause.message
        }}
    }}
}}
"""
# By folder: the step that writes there, and one of its files.
RESULTS = {
    "simulated": ("simulate", "genome.fa"),
    "reference/star_index": ("index", "SA"),
    "starsolo/wt": ("count", "Log.final.out"),
    "cells/wt": ("call-cells", "cellbender.log"),
    "prepare": ("prepare", "counts.h5ad"),
    "fit": ("fit", "posterior.h5"),
    "fit/liver": ("fit", "posterior.h5"),
    "downstream": ("downstream", "cells.csv"),
    "uncertainty": ("uncertainty", "landscape.png"),
}
READS = ("starsolo/wt", "counts/wt.h5ad", "cells/wt", "cells/wt.h5ad")
LATER = ("prepare", "fit", "downstream", "uncertainty", "report.html")
FROM_COUNTS = {"counts": "elsewhere.h5ad"}
FROM_READS = {"input": "samples.csv", "fasta": "genome.fa", "gtf": "genes.gtf"}


@dataclass
class Case:
    options: dict
    earlier: tuple = ()
    users: tuple = ()
    new: tuple = ()
    stay: tuple = ()  # Of the earlier results.
    refusal: str | None = None
    links: dict = field(default_factory=dict)


CASES = {
    "shorter": Case(FROM_COUNTS | {"stop_after": "fit"}, LATER, ("fit/notes.txt", "downstream/a/b.csv"), LATER[:2]),
    "fails in the fit": Case(FROM_COUNTS, LATER, ("notes.txt",), LATER[:1]),
    "fails before any result": Case(FROM_COUNTS, LATER, stay=LATER),
    "again": Case(FROM_READS, READS + LATER, ("counts/mine.h5ad",), READS + LATER),
    "other data": Case(FROM_COUNTS, ("simulated", *READS, "fit/liver", "reports/liver/report.html"), new=LATER),
    "keeps an index": Case(FROM_COUNTS, ("reference/star_index",), new=LATER, stay=("reference/star_index",)),
    "from its own cells": Case({"counts": "OUT/cells/*.h5ad"}, READS + LATER, new=LATER[:2], stay=READS),
    "with its own index": Case(
        {"input": "samples.csv", "star_index": "OUT/reference/star_index", "save_reference": True},
        ("reference/star_index", *READS),
        new=READS,
        stay=("reference/star_index",),
    ),
    "unwritten steps are not in the way": Case(
        FROM_COUNTS | {"stop_after": "prepare"}, (), ("fit/cells.csv",), LATER[:1]
    ),
    "annotations": Case(FROM_COUNTS | {"annotations": "OUT/downstream/cells.csv"}, LATER, refusal="--annotations: "),
    "stale input": Case(
        FROM_COUNTS | {"tfs": "OUT/downstream/cells.csv", "stop_after": "fit"}, LATER, refusal="--tfs: "
    ),
    "one of several": Case(FROM_COUNTS | {"risk_genes": "a.txt,OUT/*/cells.csv"}, LATER, refusal="--risk_genes: "),
    "the reference": Case(FROM_COUNTS | {"reference_fit": "OUT/fit"}, LATER, refusal="--reference_fit: "),
    "a slide in a sheet": Case(FROM_COUNTS | {"slides": "slides.csv"}, LATER, refusal="--slides: "),
    "reads in a sheet": Case(
        FROM_READS | {"input": "simulated.csv"}, ("simulated", *READS), new=READS, stay=("simulated",)
    ),
    "a folder": Case({"counts": "OUT/prepare"}, LATER, refusal="--counts: "),
    "by a link": Case({"counts": "OUT/x.h5ad"}, LATER, refusal="--counts: ", links={"x.h5ad": "prepare/counts.h5ad"}),
    "a table of theirs": Case(FROM_COUNTS, (), ("downstream/cells.csv",), refusal="replace downstream/cells.csv in"),
    "beside our results": Case(FROM_COUNTS, LATER, ("fit/genes.csv",), refusal="replace fit/genes.csv in"),
    "a summary of theirs": Case(FROM_COUNTS, (), ("fit/summary.json",), refusal="replace fit/summary.json in"),
    "a page of theirs": Case(FROM_COUNTS, (), ("report.html",), refusal="replace report.html in"),
    "a folder for a file": Case(FROM_COUNTS, (), ("fit/cells.csv/a",), refusal="replace fit/cells.csv in"),
    "a file for a folder": Case(FROM_COUNTS, (), ("fit",), refusal="replace fit in"),
    "a sample of theirs": Case(FROM_READS, (), ("counts/wt.h5ad",), refusal="replace counts/wt.h5ad in"),
    "their multiqc": Case(FROM_READS, (), ("multiqc/multiqc_report.html",), refusal="replace multiqc/"),
    "their versions": Case(FROM_COUNTS, (), ("pipeline_info/software_versions.yml",), refusal="replace pipeline_info/"),
    "in a whole folder": Case({"simulate": True}, ("simulated",), ("simulated/a",), refusal="replace simulated/a in"),
}


def write_results(out, names, text):
    out.mkdir(exist_ok=True)
    for name in names:
        step, file = RESULTS.get(name, (None, ""))
        (out / name / file).parent.mkdir(parents=True, exist_ok=True)
        (out / name / file).write_text(text + OUR_POLICY.decode())
        if step:
            write_summary(
                out / name, step=step, settings=Settings(), inputs={}, libraries=[], warnings=[text], results={}
            )
    return contents(out)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def played(nextflow, tmp_path_factory):
    """The folder of the cases, and what each one's --outdir held before."""
    top, before = tmp_path_factory.mktemp("cases"), {}
    (top / "player.nf").write_text(PLAYER)
    (top / "samples.csv").write_text("sample,fastq_1,fastq_2\nwt,R1.fq,R2.fq\n")
    (top / "slides.csv").write_text("slide;path\none;a slide in a sheet/out/fit/posterior.h5\n")
    (top / "simulated.csv").write_text(f'sample,fastq_1\nwt,"{top}/reads in a sheet/out/simulated/genome.fa"\n')
    for name, case in CASES.items():
        (out := top / name / "out").mkdir(parents=True)
        write_results(out, case.earlier, "earlier")
        write_results(top / name / "new", case.new, "new")
        for file in case.users:
            (out / file).parent.mkdir(parents=True, exist_ok=True)
            (out / file).write_text('{"mine": 1}')
        for link, target in case.links.items():
            (out / link).symlink_to(target)
        (top / name / "options.json").write_text(json.dumps(case.options | {"outdir": "OUT"}).replace("OUT", str(out)))
        before[name] = contents(out)
    nextflow(top, pipeline="player.nf")
    return top, before


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.refusal])
def test_a_run_that_would_replace_an_input_or_a_users_file_changes_nothing(played, name):
    top, before = played
    assert CASES[name].refusal in (top / name / "refusal").read_text()
    assert contents(top / name / "out") == before[name]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.refusal])
def test_nothing_stale_stays_in_place_and_nothing_is_lost_unreplaced(played, name):
    (top, before), case = played, CASES[name]
    assert not (refusal := top / name / "refusal").exists(), refusal.read_text()
    after, new = contents(top / name / "out"), contents(top / name / "new")
    staying = {file: text for file, text in before[name].items() if file.startswith((*case.stay, *case.users))}
    assert {file: text for file, text in after.items() if not file.startswith("superseded/")} == staying | new
    aside = {file.split("/", 2)[2]: text for file, text in after.items() if file.startswith("superseded/")}
    assert aside == {file: text for file, text in before[name].items() if file not in staying | new}
    assert all(any(path.iterdir()) for path in (top / name / "out").rglob("*") if path.is_dir())


def test_a_stub_run_is_refused_over_real_results_of_the_first_release(nextflow, tmp_path):
    (tmp_path / "counts.h5ad").touch()
    shutil.copytree(ROOT / "tests/stored/format_1", tmp_path / "out/fit")
    before = contents_as_bytes(tmp_path / "out/fit")
    done = nextflow(tmp_path, "--counts", "counts.h5ad", "-stub-run", fails=True)
    assert "holds real results" in done.output
    assert "Submitted process" not in done.output
    assert contents_as_bytes(tmp_path / "out/fit") == before


def contents_as_bytes(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}
