"""The size and cost of the report: the pancreas's, and the same with a whole transcriptome in its gene browser.

usage: python -m benchmarks.report
"""

import re
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import FATEFLOW, cost_of, markdown_table, real_data
from fateflow.report.browser import BROWSER_FILE

OTHER_GENES = 25_000


def run_steps(folder: Path) -> None:
    counts, fit = folder / "prepare/counts.h5ad", folder / "fit"
    steps = {
        "prepare": [real_data("velocity/pancreas.h5ad")],
        "fit": [counts],
        "downstream": [fit, "--tfs", real_data("genes/mouse_tfs.txt")],
        "uncertainty": [counts, "--data-type", "droplet", "--velocity", fit],
    }
    for step, arguments in steps.items():
        cost_of(FATEFLOW, step, *arguments, "--out", folder / step, "--threads", 1)


def add_genes(path: Path) -> None:
    """Poisson counts, a tenth of them above zero, the highest genes first."""
    data, rng = dict(np.load(path)), np.random.default_rng(0)
    means = np.sort(rng.lognormal(-3, 1.3, OTHER_GENES))[::-1]
    added = [rng.poisson(mean, len(data["time"])).astype(np.uint16) for mean in means]
    data["spliced"] = np.vstack([data["spliced"], added])
    data["genes"] = np.append(data["genes"], [f"Gene{gene}" for gene in range(OTHER_GENES)])
    np.savez_compressed(path, **data)


def measured(name: str, folder: Path) -> list[object]:
    cost = cost_of(FATEFLOW, "report", folder, "--out", folder)
    page = (folder / "report.html").read_text(encoding="utf-8")
    genes = re.findall(r"The page holds ([\d,]+) genes", page)
    return [name, page.count("<img"), *genes, f"{len(page.encode()) / 1e6:.1f}", f"{cost.cpu_seconds:.1f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        run_steps(folder := Path(name))
        rows = [measured("Pancreas", folder)]
        add_genes(folder / "downstream" / BROWSER_FILE)
        rows.append(measured(f"With {OTHER_GENES:,} simulated genes more", folder))
    print(markdown_table(["Report", "Figures", "Genes in the browser", "MB", "CPU s"], rows))
