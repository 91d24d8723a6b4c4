"""What Nextflow's own executors submit under a site's configuration. Stand-ins note each job, and run its stub."""

import json
import os
import re

import pytest

from sequencing import ROOT

pytestmark = pytest.mark.deploy

# Each program's reply. Three schedulers have a qsub.
REPLIES = {
    "sbatch": "echo Submitted batch job 1",
    "bsub": "echo 'Job <1> is submitted'",
    "qsub": "grep -q cpunum_job job && echo 'Request 1.a submitted to queue: a.' || echo 1",
    "msub": """echo '<Data><job JobID="1"/></Data>'""",
    "condor_submit": "echo 1.0",
    "flux": "echo ƒ1",
    "hq": "echo 1",
}
STAND_IN = """#!/bin/bash
[ -e .command.run ] || exit 0
{ echo "$*"; cat .command.condor; grep ^# .command.run | head -n 20; } >job 2>/dev/null
bash .command.run </dev/null &>.command.log
"""
# By name: the executor, the site's clusterOptions, and what the job must ask for, each once.
JOBS = {
    "slurm": ("slurm", "", ["--gres=gpu:1", "-c 4", "--mem 10240M", "-t 03:00:00", "-p cards"]),
    "slurm_with_scratch": ("slurm", "--gres=lscratch:200", ["--gres", "--gres=lscratch:200,gpu:1"]),
    "slurm_that_asks": ("slurm", "--gpus=a100:1", ["--gpus=a100:1"]),
    "slurm_list": ("slurm", ["--qos=long", "--nice"], ["#SBATCH --qos=long\n", "#SBATCH --gres=gpu:1\n"]),
    "lsf": ("lsf", "-G lab", ["#BSUB -gpu num=1\n", "#BSUB -G lab\n", "-n 4", "-q cards"]),
    "lsf_that_asks": ("lsf", "-gpu num=2", ["-gpu num=2"]),
    "sge": ("sge", "-l h_vmem=3G", ["-l gpu=1", "-l h_vmem=3G", "-l slots=4"]),
    "sge_that_asks": ("sge", "-l gpus=0.25", ["-l gpus=0.25"]),
    "crg": ("crg", "", ["-l gpu=1", "-pe smp 4"]),
    "pbspro": ("pbspro", "", ["select=", "-l select=1:ncpus=4:mem=10240mb:ngpus=1"]),
    "pbspro_with_select": ("pbspro", "-l select=1:ncpus=8 -P lab", ["select=", "select=1:ncpus=8:ngpus=1 -P lab"]),
    "pbspro_with_ncpus": ("pbspro", "-l ncpus=8,mem=9gb", ["ncpus=", "-l ncpus=8,ngpus=1,mem=9gb"]),
    "torque": ("pbs", "-A lab", ["nodes=", "-l nodes=1:ppn=4:gpus=1 -A lab", "mem=10gb"]),
    "torque_with_nodes": ("pbs", "-l nodes=1:ppn=8", ["nodes=", "-l nodes=1:ppn=8:gpus=1"]),
    "moab": ("moab", "", ["-l nodes=1:ppn=4:gpus=1"]),
    "nqsii": ("nqsii", "", ["-l gpunum_job=1"]),
    "condor": ("condor", "+Lab = 1", ["\nrequest_gpus = 1\n", "\n+Lab = 1\n", "request_cpus = 4"]),
    "flux": ("flux", "--urgency=9", ["--gpus-per-task=1 --urgency=9"]),
    "hyperqueue": ("hq", "", ["--resource gpus=1"]),
}
SITE = """
params.max_cpus = 4
params.max_memory = '10.GB'
params.max_time = 3.h
executor.pollInterval = '200 ms'
process.queue = 'plain'
process.clusterOptions = 'replaced'
process {
    withLabel: process_medium {
        clusterOptions = { new groovy.json.JsonSlurper().parse(new File(params.site_options))[task.process] }
    }
}
"""


@pytest.fixture(scope="module", params=[False, True], ids=["oldest", "strict"])
def jobs(nextflow, tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("site")
    for name in [*REPLIES, "squeue", "bjobs", "qstat", "showq", "condor_q"]:
        (folder / name).write_text(STAND_IN + REPLIES.get(name, ""))
        (folder / name).chmod(0o755)
    (folder / "options.json").write_text(json.dumps({name: options for name, (_, options, _) in JOBS.items()}))
    aliases = " ; ".join(f"CELLBENDER as {name}" for name in JOBS)
    calls = "\n".join(f"{name}(channel.of([[id: '{name}'], file('options.json'), '']), '')" for name in JOBS)
    (folder / "ask.nf").write_text(
        f"include {{ {aliases} }} from '{ROOT}/modules/cellbender'\nworkflow {{\n{calls}\n}}"
    )
    (folder / "nextflow.config").write_text(f"includeConfig '{ROOT}/nextflow.config'")
    site = "".join(f"process {{ withName: {name} {{ executor = '{job[0]}' }} }}\n" for name, job in JOBS.items())
    options = ["-stub-run", "--device", "cuda", "--gpu_queue", "cards", "--site_options", folder / "options.json"]
    env = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    nextflow(folder, *options, pipeline="ask.nf", config=SITE + site, env=env, strict=request.param)
    return {path.name: (path.parents[1] / "job").read_text() for path in folder.glob("work/*/*/cells/*")}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_asks_for_one_card_beside_the_sites_options_and_within_its_limits(jobs, name):
    job = jobs[name]
    assert [job.count(words) for words in JOBS[name][2]] == [1] * len(JOBS[name][2]), job
    assert len(re.findall(r"gpu", re.sub(r"/\S+", "", job))) == 1, job
    assert "replaced" not in job
