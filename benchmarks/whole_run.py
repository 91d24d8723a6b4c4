"""The pancreas from counts to a report through Nextflow, on one thread, beside scVelo's dynamical fit alone.

usage: python -m benchmarks.whole_run
"""

import compileall
import contextlib
import re
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import FATEFLOW, ROOT, Cost, cost_of, markdown_table, real_data
from benchmarks.peers import PEERS, peer_result, run_peer

# The shell's `times` gives the CPU time of the task that it has just waited for.
SITE = """
process.resourceLimits = [cpus: 1, memory: 8.GB]
executor.cpus = 1
process.afterScript = 'times > .times'
trace.fields = 'process,workdir'
"""


def commands(counts: Path, folder: Path) -> dict[str, list[object]]:
    """The steps from counts to a report, as the pipeline runs them by default."""
    cells, fit = folder / "prepare" / "counts.h5ad", folder / "fit"
    inputs = {
        "prepare": [counts, "--threads", 1],
        "fit": [cells, "--threads", 1],
        "downstream": [fit, "--threads", 1],
        "uncertainty": [cells, "--velocity", fit, "--data-type", "droplet", "--threads", 1],
        "report": [folder],
    }
    return {step: [FATEFLOW, step, *words, "--out", folder / step] for step, words in inputs.items()}


def command_costs(counts: Path, folder: Path) -> dict[str, Cost]:
    return {step: cost_of(*words) for step, words in commands(counts, folder).items()}


def pipeline_seconds(counts: Path, *options: object) -> dict[str, float]:
    """CPU time by task, of a run in a new folder."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("site.config").write_text(SITE)
        command = ["run", ROOT, "-c", "site.config", "-with-trace", "trace.txt", "--counts", counts, *options]
        whole = cost_of(ROOT / ".tools/bin/nextflow", *command).cpu_seconds
        tasks = {
            task.process.rpartition(":")[2]: _sum_of_times(Path(task.workdir, ".times").read_text())
            for task in pd.read_csv("trace.txt", sep="\t").itertuples()
        }
    return tasks | {"Nextflow itself": whole - sum(tasks.values()), "The whole run": whole}


def _sum_of_times(text: str) -> float:
    return sum(60 * int(minutes) + float(seconds) for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", text))


def main() -> None:
    pancreas, small = real_data("velocity/pancreas.h5ad"), real_data("velocity/sim_dyngen_linear.h5ad")
    run_peer("scvelo_stochastic", small, peer_result("scvelo_stochastic", small))  # Each side's kernels get compiled.
    compileall.compile_dir(ROOT / "services", quiet=1)  # As an installation does.
    pipeline_seconds(pancreas)
    runs = [pipeline_seconds(pancreas)]  # One before the peer's and one after, as a machine's speed drifts.
    peer = run_peer("scvelo_dynamical", pancreas, peer_result("scvelo_dynamical", pancreas)).cpu_seconds
    runs.append(pipeline_seconds(pancreas))
    rows = (pd.DataFrame(runs).mean().to_dict() | {PEERS["scvelo_dynamical"]: peer}).items()
    header = ["Pancreas, start-up included", "CPU time", "Share of scVelo's"]
    print(markdown_table(header, [[name, f"{seconds:.1f} s", f"{seconds / peer:.2f}"] for name, seconds in rows]))


if __name__ == "__main__":
    main()
