"""Factors, gene sets, risk genes and motifs, with something planted in each for the downstream analyses to find.

Each module's best marker is its factor, whose site lies in the promoters of the module's other markers. Everything
named `shuffled`, and the motif of every other factor, is a control in which there is nothing to find.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from anndata import AnnData

from fateflow.model.kinetics.exact import Kinetics, module_states
from fateflow.simulate.genome import UPSTREAM_LENGTH

MARKER_SHARE = 0.1  # Of the genes, for each module.
SITE_LENGTH = 12
SITE_REACH = 400  # Bases before the gene.
RISK_MODULE = 3
TIMES = 48


def marker_scores(kinetics: Kinetics, time: np.ndarray) -> np.ndarray:
    """(genes, modules) each module's share of each gene's spliced RNA, in cells at these times."""
    typical = torch.from_numpy(np.quantile(time, (np.arange(TIMES) + 0.5) / TIMES))
    molecules = module_states(kinetics, typical).spliced.sum(0).numpy()
    return (molecules / molecules.sum(0)).T


def write_annotations(truth: AnnData, folder: Path, rng: np.random.Generator) -> np.ndarray:
    """Write the files, and mark the factors in `var`. Returns the (genes, UPSTREAM_LENGTH) bases before each gene."""
    genes = truth.var_names.to_numpy()
    markers = np.argsort(-truth.varm["true_marker_score"].T, axis=1)[:, : max(2, int(MARKER_SHARE * len(genes)))]
    shuffled = rng.permuted(markers, axis=1).T.reshape(markers.shape)  # Dealt out evenly, so no set favours a module.
    factors = {int(own[0]): module for module, own in enumerate(markers)}
    decoys = sorted(set(markers[:, 1].tolist()) - factors.keys())
    truth.var["true_factor_of_module"] = [factors.get(gene, -1) for gene in range(len(genes))]

    upstream = rng.integers(4, size=(len(genes), UPSTREAM_LENGTH), dtype=np.uint8)
    sites = {factor: rng.integers(4, size=SITE_LENGTH, dtype=np.uint8) for factor in [*factors, *decoys]}
    for factor, module in factors.items():
        for gene in markers[module]:
            start = UPSTREAM_LENGTH - rng.integers(SITE_LENGTH, SITE_REACH)
            upstream[gene, start : start + SITE_LENGTH] = (
                sites[factor] if rng.random() < 0.5 else 3 - sites[factor][::-1]
            )

    sets = {
        f"{kind}_module_{module}": genes[np.unique(members)]
        for kind, groups in (("planted", markers), ("shuffled", shuffled))
        for module, members in enumerate(groups)
    }
    _write(folder / "tfs.txt", genes[sorted(sites)])
    _write(folder / "gene_sets.gmt", ("\t".join([name, "simulated", *members]) for name, members in sets.items()))
    _write(folder / "risk_genes.txt", genes[markers[RISK_MODULE, ::2]])
    _write(folder / "motifs.jaspar", (_matrix(f"SIM{gene + 1}", genes[gene], site) for gene, site in sites.items()))
    return upstream


def _matrix(name: str, factor: str, site: np.ndarray) -> str:
    rows = (f"{base} [ {' '.join(np.where(site == code, '91', ' 3'))} ]" for code, base in enumerate("ACGT"))
    return "\n".join([f">{name}\t{factor}", *rows])


def _write(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
