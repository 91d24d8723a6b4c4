"""Checkpoints of tasks that cannot see their bucket. A folder stands in for it, behind Nextflow's two functions."""

import subprocess

import pytest

from sequencing import ROOT

pytestmark = pytest.mark.deploy

FUNCTIONS = """
nxf_{store}_upload() {{ mkdir -p "{bucket}/${{2#*://}}" && cp "$1" "{bucket}/${{2#*://}}/$1"; }}
nxf_{store}_download() {{ cp "{bucket}/${{1#*://}}" "$2"; }}
"""
# The first try ends as a reclaimed machine does: with no warning, and here just after its first save.
SITE = """
process.resourceLimits = [cpus: 1, memory: 3.GB]
process.ext.beside_tasks = '{store}://runs/work/checkpoints'
azure.storage.accountName = 'lab'
process.beforeScript = {{
    '''{functions}''' + (task.attempt == 1 && task.process.endsWith('FIT') ? '''
        fateflow() {{
            setsid fateflow "$@" &
            until [ -n "$(find checkpoints -type f ! -name '*.partial')" ]; do kill -0 $!; sleep 0.02; done
            kill -KILL -- -$!
            timeout 60 sh -c 'until ls {bucket}/*/ >/dev/null 2>&1; do sleep 0.1; done'
            kill -KILL $$
        }}
        export -f fateflow''' : '')
}}
"""


@pytest.mark.parametrize(("store", "top"), [("s3", "runs"), ("az", "lab.blob.core.windows.net/runs")])
def test_a_reclaimed_fit_goes_on_from_the_copy_in_its_bucket(nextflow, fateflow, tmp_path, store, top):
    fateflow("simulate", "--cells", 200, "--genes", 60, "--out", tmp_path)
    (bucket := tmp_path / "bucket").mkdir()
    site = SITE.format(store=store, bucket=bucket, functions=FUNCTIONS.format(store=store, bucket=bucket))
    done = nextflow(tmp_path, "--counts", "counts.h5ad", "--stop_after", "fit", config=site)
    tries = done.rows().loc["FIT"]
    assert tries["exit"].tolist() == [137, 0]
    (log,) = tmp_path.glob(f"work/{tries['hash'].iloc[1]}*/.command.err")
    assert "Going on from the checkpoint" in log.read_text()
    (copy,) = bucket.glob(f"{top}/work/checkpoints/*/fit-*.tar")
    assert subprocess.check_output(["tar", "-tf", copy]) == b""


def test_a_failure_keeps_its_status_and_its_last_whole_save_and_a_lost_bucket_stops_nothing(tmp_path):
    def task(name, commands, bucket):
        (tmp_path / name).mkdir()
        script = FUNCTIONS.format(store="s3", bucket=bucket) + (ROOT / "assets/mirror_checkpoints.sh").read_text()
        script += f"mirror_checkpoints s3 s3://b a.tar\n{commands}"
        command = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.run(command, cwd=tmp_path / name, capture_output=True, text=True, check=False)

    assert task("first", "echo 7 >checkpoints/a; touch checkpoints/a.tmp; exit 137", tmp_path).returncode == 137
    assert task("second", "cat checkpoints/*; ls checkpoints", tmp_path).stdout == "7\na\n"
    lost = task("third", "touch checkpoints/a", "/dev/null")
    assert (lost.returncode, lost.stderr) == (0, "The checkpoint did not reach s3://b. See mirror.log.\n")
