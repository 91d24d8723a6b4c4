"""Parameters, syntax and wiring: everything that needs no tool to run."""

import json
import re
import subprocess

import jsonschema
import pytest

from scripts.write_schema import RESULTS_FILE, SCHEMA_FILE, results_text, schema_text
from sequencing import ROOT

SCHEMA = json.loads(SCHEMA_FILE.read_text())
PARAMETERS = {name: each for group in SCHEMA["$defs"].values() for name, each in group["properties"].items()}
WRONG = {
    "--max_mito_share is '20', but must be at most 1": {"simulate": True, "max_mito_share": 20},
    "Reads need a reference": {"input": "a.csv"},
    "--table needs --data_type": {"table": "a.csv"},
    "Binding models need promoters": {"counts": "a.h5ad", "motifs": "a.txt"},
    "--counts: nothing matches nowhere/*.loom": {"counts": "nowhere/*.loom"},
    "--modules has no effect with --reference_fit": {"counts": "a.h5ad", "reference_fit": ".", "modules": 3},
    "--reference_fit: / has no velocity.h5ad": {"counts": "ask.nf", "reference_fit": "/"},
}
QUESTIONS = f"""
include {{ countPaths ; referenceFiles }} from '{ROOT}/workflows/inputs'
include {{ resolveParameters }} from '{ROOT}/workflows/parameters'
include {{ cellbenderCostWarning }} from '{ROOT}/workflows/reporting'
workflow {{
    new groovy.json.JsonSlurper().parseText(file('wrong.json').text).each {{ _message, given ->
        try {{
            def options = resolveParameters(given)
            countPaths(options.counts)
            referenceFiles(options.reference_fit)
        }}
        catch (Exception refusal) {{
            println("refused: ${{org.codehaus.groovy.runtime.StackTraceUtils.extractRootCause(refusal).message}}")
        }}
    }}
    [['auto', 'cuda', 'cpu'], [true, false], ['local', 'slurm'], ['', 'docker']].combinations().each {{ row ->
        if (!cellbenderCostWarning([device: row[0], cellbender_preset: 'standard'], row[1], row[2], row[3])) {{
            println("silent: ${{row.join(' ')}}")
        }}
    }}
}}"""


def test_the_schema_has_the_commands_defaults_and_help():
    assert SCHEMA_FILE.read_text() == schema_text(), "Run scripts/write_schema.py."
    assert RESULTS_FILE.read_text() == results_text(), "Run scripts/write_schema.py."
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


def test_the_manual_names_only_parameters_that_exist():
    named = set(re.findall(r"`--([a-z_]+)[` ]", (ROOT / "docs/pipeline.md").read_text()))
    assert {"counts", "outdir"} < named <= PARAMETERS.keys()


def test_help_lists_the_parameters_and_writes_nothing(nextflow, tmp_path):
    done = nextflow(tmp_path, "--help")
    for name, each in PARAMETERS.items():
        assert (f"--{name:22}{each['description']}" in done.output) != each.get("hidden", False)
    assert not done.out.exists()


def test_a_wrong_parameter_stops_the_run_before_any_task(nextflow, tmp_path):
    done = nextflow(tmp_path, "-profile", "test", "--skip-cellbender", fails=True)
    assert "Unknown parameter --skip-cellbender. Did you mean --skip_cellbender?" in done.output
    assert "Submitted process" not in done.output


@pytest.fixture(scope="module")
def answers(nextflow, tmp_path_factory):
    """What the pipeline's functions say to many questions, in one launch."""
    folder = tmp_path_factory.mktemp("answers")
    (folder / "wrong.json").write_text(json.dumps(WRONG))
    (folder / "ask.nf").write_text(QUESTIONS)
    return nextflow(folder, pipeline="ask.nf").output


@pytest.mark.parametrize("message", WRONG)
def test_wrong_parameters_are_refused_with_their_cause(answers, message):
    assert f"refused: {message}" in answers


def test_a_missing_fastq_stops_the_run_before_any_reads_are_opened(nextflow, tmp_path):
    (tmp_path / "samples.csv").write_text("sample,fastq_1,fastq_2\nwt,R1.fq,R2.fq\n")
    (tmp_path / "R1.fq").touch()
    done = nextflow(tmp_path, "--input", "samples.csv", "--star_index", tmp_path, "--device", "cpu", fails=True)
    assert f"samples.csv, line 2, sample 'wt': {tmp_path}/R2.fq does not exist" in done.output
    assert done.executed == {"CHECK_SAMPLESHEET"}
    assert "takes hours a sample" in done.output


def test_an_index_of_another_format_stops_the_run_before_any_reads_are_opened(nextflow, tmp_path):
    (tmp_path / "samples.csv").write_text("sample,fastq_1,fastq_2\nwt,R1.fq,R2.fq\n")
    for name in ("R1.fq", "R2.fq"):
        (tmp_path / name).touch()
    (tmp_path / "genomeParameters.txt").write_text("versionGenome\t2.7.1a\n")
    done = nextflow(tmp_path, "--input", "samples.csv", "--star_index", tmp_path, fails=True)
    assert "has format 2.7.1a, not 2.7.4a" in done.output
    assert done.executed == {"CHECK_SAMPLESHEET"}


def test_a_sites_parameter_is_let_through_and_the_users_own_slip_is_not(nextflow, tmp_path):
    (tmp_path / "my options.yaml").write_text("simulate: true\nmodule: 5\n")
    site = "params.max_memory = '8 GB'\nparams.account = 'lab'\nparams.schema_ignore_params = 'a,qos'\n"
    site += 'process.clusterOptions = { "-A $params.project" }'
    options = ["--project", "p1", "--qos", "long", "-params-file", "my options.yaml"]
    done = nextflow(tmp_path, *options, config=site, fails=True)
    assert "The configuration sets account, which fateflow does not use" in done.output
    assert "Unknown parameter --module. Did you mean --modules?" in done.output


def test_only_a_local_task_outside_containers_is_trusted_to_find_this_machines_gpu(answers):
    silent = re.findall(r"silent: (.*)", answers)
    assert [row for row in silent if not row.startswith("cuda")] == ["auto true local "]
    assert len(silent) == 9


def test_no_script_has_what_nextflow_26_reads_as_a_nullable_type():
    scripts = [ROOT / "main.nf", ROOT / "nextflow.config", *ROOT.glob("conf/*"), *ROOT.glob("[mw]*s/*.nf")]
    assert len(scripts) > 30
    assert [path.name for path in scripts if re.search(r"\b(instanceof|as)\s+[\w.]+\s*\?", path.read_text())] == []


def test_every_process_gets_our_estimates_and_requests():
    modules = "".join(path.read_text() for path in ROOT.glob("modules/*.nf"))
    names = re.findall(r"^process (\w+)", modules, re.MULTILINE)
    assert modules.count("label 'fateflow'") == len(names)
    selected = re.findall(r"withName: '(.*)'", (ROOT / "conf/requests.config").read_text())[-1]
    assert sorted(selected.split("|")) == sorted(names)


def test_lint_finds_nothing(tmp_path):
    sources = [ROOT / name for name in ("main.nf", "nextflow.config", "conf", "modules", "workflows")]
    command = [ROOT / ".tools/bin/nextflow-25.04", "lint", *sources]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "had no errors" in done.stdout


def test_stubs_wire_every_step_under_the_strict_parser(nextflow, tmp_path):
    # Under that parser a command-line value is text, and the text 'false' is true.
    options = ["-profile", "test", "-stub-run", "--skip_cellbender", "false", "--shards", 2]
    done = nextflow(tmp_path, *options, strict=True, config="")
    assert {"CELLBENDER (sample1)", "MULTIQC", "PLACE (all 2/2)", "GATHER (all)"} <= done.executed
    assert {path.name for path in done.out.iterdir()} == {
        *("simulated", "starsolo", "counts", "cells", "multiqc", "prepare", "fit", "uncertainty", "pipeline_info"),
        *("downstream", "spatial", "report.html"),
    }
    kinds = {path.name.split("_2")[0] for path in (done.out / "pipeline_info").iterdir()}
    assert kinds == {"execution_report", "execution_timeline", "pipeline_dag", "params", "software_versions.yml"}


def test_a_parameter_reruns_its_own_step_and_a_killed_task_is_retried(nextflow, tmp_path):
    for name in ("a.h5ad", "b c.loom"):
        (tmp_path / name).touch()
    # With no limits from the site, the requests must shrink to this machine by themselves.
    common = ["--counts", "a.h5ad,*.loom", "-stub-run", "-resume"]
    done = nextflow(tmp_path, *common, "--min_counts", 5, "--modules", 5, config="")
    assert done.executed == {"PREPARE (all)", "FIT (all)", "DOWNSTREAM (all)", "UNCERTAINTY (all)", "REPORT (all)"}
    used = json.loads(next(done.out.glob("pipeline_info/params_*")).read_text())
    changed = {name for name, each in PARAMETERS.items() if used[name] != each.get("default")}
    assert changed == {"counts", "min_counts", "modules", "trace_report_suffix"}

    killed_once = "process.beforeScript = { task.attempt == 1 && task.process.endsWith('FIT') ? 'exit 137' : '' }"
    done = nextflow(tmp_path, *common, "--min_counts", 5, "--root", 5, config=killed_once)
    assert done.tasks("FAILED") == {"FIT (all)"}
    assert "PREPARE (all)" not in done.executed
