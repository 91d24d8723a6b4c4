"""A real Slurm cluster of two nodes on loopback. Its GPU is a stand-in, which tests placement and not CUDA."""

import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.planted_atlas import write_atlas
from launches import free_ports, wait_until
from sequencing import summary_of

pytestmark = pytest.mark.deploy

CLUSTER = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
NodeName=plain NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=4 RealMemory=16000
NodeName=card NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=4 RealMemory=16000 Gres=gpu:1
PartitionName=cpu Nodes=plain
PartitionName=gpu Nodes=card
"""
# Each task notes its node and its card. The fit's first try is cancelled, as preemption would do it.
SITE = """
executor.pollInterval = '300 ms'
process.beforeScript = {
    def name = task.process.tokenize(':').last()
    "echo ${name} \\$SLURMD_NODENAME \\${SLURM_JOB_GPUS:-none} >> 'PLACES'" +
        (name == 'FIT' && task.attempt == 1 ? '; scancel $SLURM_JOB_ID; sleep 600' : '')
}
"""


@pytest.fixture
def cluster():
    """The environment in which Slurm's commands reach it."""
    with ExitStack() as stack:
        # Not tmp_path: a socket's path must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CLUSTER.format(folder=folder, host=host, ports=free_ports(3)))
        (folder / "gres.conf").write_text("NodeName=card Name=gpu File=/dev/null\n")
        (folder / "munge.key").write_bytes(os.urandom(64))
        (folder / "munge.key").chmod(0o600)
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}

        def start(*command):
            daemon = stack.enter_context(subprocess.Popen(command, env=env, cwd=folder))
            stack.callback(daemon.terminate)

        def idle_nodes():
            command = ["sinfo", "--noheader", "--states=idle", "--responding", "--Node", "--format=%N"]
            return set(subprocess.run(command, env=env, capture_output=True, text=True, check=False).stdout.split())

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        for node in ("plain", "card"):
            start("slurmd", "-D", "-N", node)
        wait_until(lambda: idle_nodes() == {"plain", "card"})
        yield env
        wait_until(lambda: idle_nodes() == {"plain", "card"})


def test_gpu_steps_get_the_gpu_node_and_a_preempted_one_is_retried(nextflow, cluster, tmp_path):
    options = ["-profile", "test,slurm,gpu", "-stub-run", "--queue", "cpu", "--gpu_queue", "gpu"]
    done = nextflow(tmp_path, *options, config=SITE.replace("PLACES", str(tmp_path / "places")), env=cluster)
    places = {name: place for name, *place in map(str.split, (tmp_path / "places").read_text().splitlines())}
    assert set(places) == set(done.rows().index) > {"CELLBENDER", "FIT", "SPATIAL", "STARSOLO", "DOWNSTREAM"}
    for name, place in places.items():
        assert place == (["card", "0"] if name in ("CELLBENDER", "FIT", "SPATIAL") else ["plain", "none"]), name
    assert done.rows().loc["FIT", "exit"].tolist() == [143, 0]


def test_shards_on_the_cluster_give_the_numbers_of_one_task(nextflow, fateflow, cluster, tmp_path):
    write_atlas(tmp_path / "counts.h5ad", 9000, 100)  # More than one part of a placing.
    options = ["--counts", "counts.h5ad", "--sketch_cells", 600, "--max_steps", 4, "--stop_after", "fit"]
    options += ["-profile", "slurm", "--queue", "cpu,gpu", "--shards", 2]
    site = "executor.pollInterval = '300 ms'\nprocess.resourceLimits = [cpus: 1, memory: 4.GB]"
    done = nextflow(tmp_path, *options, config=site, env=cluster)
    assert done.executed == {"PREPARE (all)", "TRAIN (all)", "PLACE (all 1/2)", "PLACE (all 2/2)", "GATHER (all)"}
    assert all(summary_of(shard)["cells"] for shard in tmp_path.glob("work/*/*/shard"))

    options = ["--sketch-cells", 600, "--max-steps", 4, "--threads", 1, "--out", tmp_path / "one"]
    fateflow("fit", done.out / "prepare/counts.h5ad", *options)
    for table in ("cells.csv", "genes.csv", "transitions.csv"):
        assert (done.out / "fit" / table).read_text() == (tmp_path / "one" / table).read_text()
