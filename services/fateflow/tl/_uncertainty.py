"""`ff.tl.uncertainty`"""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
from anndata import AnnData

from fateflow.core.notebook import notebook_call, target
from fateflow.core.written import Written, own_copy
from fateflow.errors import InputError
from fateflow.landscape.experiment import checked_experiment
from fateflow.landscape.measure import measure_landscape
from fateflow.landscape.network import LINK_COLUMNS, StringTables
from fateflow.landscape.source import source_of
from fateflow.landscape.stored import store_landscape
from fateflow.landscape.velocity import VelocityFit, holds_fit
from fateflow.settings.uncertainty import DataType, UncertaintySettings

OBS_COLUMNS = {"": "nll_bits", "_controlled": "controlled_bits", "_pseudotime": "pseudotime", "_cluster": "cluster"}


def uncertainty(
    adata: AnnData,
    *,
    data_type: DataType,
    layer: str | None = None,
    skip_type_check: bool = False,
    ct_limit: float | None = None,
    ignore: str | Sequence[str] = (),
    velocity: str | None = "velocity",
    time_key: str | None = None,
    root: str | None = None,
    root_cell: str | None = None,
    early_marker: str | None = None,
    late_marker: str | None = None,
    cluster_key: str | None = None,
    clusters: int | None = None,
    clustering: Literal["steadied", "consensus", "best-run"] | None = None,
    clustering_runs: int | None = None,
    clustering_seeds: int = 5,
    edge: str | Sequence[str] = (),
    ignore_fit_edges: bool = False,
    max_silent_per_cell: float | None = None,
    max_silent_per_gene: float | None = None,
    top_genes: float | None = None,
    dropout: Literal["auto", "on", "off"] = "auto",
    threshold_sds: float = 1.0,
    threshold_scope: Literal["gene", "all"] = "gene",
    embedding: str | None = None,
    string_links: pd.DataFrame | None = None,
    string_info: pd.DataFrame | None = None,
    seed: int = 0,
    threads: int | None = None,
    key_added: str = "uncertainty",
    copy: bool = False,
    progress: bool = True,
) -> AnnData | None:
    """Measure transcriptional uncertainty along a lineage, and test each path for a hill.

    A cell's uncertainty is its negative log-likelihood, in bits, under a model of bursting genes that is fitted to the
    cells around it (Papili Gao et al. 2023, F1000Research 12:426). It is not the posterior uncertainty of a velocity.

    Parameters
    ----------
    adata
        Reads `X` or a layer, the columns of `obs` that are named here, and the fit if there is one.
    data_type
        What the values are. "ct": qPCR cycles. "molecules": qPCR molecule numbers. "logged": RNA-seq on a log scale.
        "plate": TPM, FPKM or plate counts. "droplet": UMI counts, or their logarithms.
    layer
        The layer to analyse. Unset: `X`, or for droplets "counts" where there is one.
    skip_type_check
        Go on even if the values look like another data type.
    ct_limit
        The Ct from which a value counts as not detected. Unset: the data's own code.
    ignore
        Genes to leave out.
    velocity
        The `key_added` of a fit of :func:`~fateflow.tl.velocity`, which gives the clusters, the root and the lag.
        Under the default, `adata` need not hold one. None: use no fit.
    time_key
        The column of `obs` with capture times or stages.
    root, root_cell, early_marker, late_marker
        Without times, one of these says where the process starts: a cluster, a cell, or a gene that is highest or
        lowest there.
    cluster_key
        The column of `obs` with the clusters. Unset: the fit's, or "clusters", or else they are found.
    clusters
        The number of clusters to find. Unset: the eigengap suggests one.
    clustering, clustering_runs, clustering_seeds
        How greedy runs become clusters, how many runs there are, and how many seeds show their stability.
    edge
        Edges that the lineage must have, each as "from:to".
    ignore_fit_edges
        Join the fit's clusters by distance, and not as the fit does.
    max_silent_per_cell, max_silent_per_gene
        The share of silent entries at which a cell or a gene is left out. Unset: by the data type.
    top_genes
        The most variable genes to keep or, up to 1, their share. Unset: 300, or 500 with a fit.
    dropout
        Whether to model dropout. "auto" does for droplets.
    threshold_sds, threshold_scope
        A gene is uncertain in a cell this many SDs above the mean, of that "gene" or of "all".
    embedding
        The entry of `obsm` under the landscape. Unset: two principal components.
    string_links, string_info
        STRING's tables of the species, for the network: `pandas.read_csv` of `protein.links` with `sep=" "`, and of
        `protein.info` with `sep="\\\\t"`.
    seed
        Seed of all random numbers.
    threads
        Unset: every available core.
    key_added
        Starts every key that is written.
    copy
        Return a copy, and leave `adata` as it is.
    progress
        Show a progress bar.

    Returns
    -------
    The copy, or None. Cells that were left out get missing values.

    `obs["uncertainty"]`, `["uncertainty_controlled"]`
        In bits, and the same controlled for expression level.
    `obs["uncertainty_pseudotime"]`, `["uncertainty_cluster"]`
        The cell's place on the tree.
    `obsm["uncertainty"]`
        A table with every column of the command's `cells.csv`.
    `uns["uncertainty"]`
        The tables "clusters", "edges", "paths" (with `hill`, and `fork_peak_is` where a hill has a fork), "lineages"
        (their marker genes) and "lags"; the command's other tables, by the names of their files, such as
        "gene_profiles"; "params"; and "summary", the JSON text of the results in `summary.json`.

    Examples
    --------
    >>> ff.tl.uncertainty(adata, data_type="droplet", top_genes=20)
    >>> bool((adata.obs["uncertainty"].dropna() > 0).all())
    True
    >>> list(adata.uns["uncertainty"]["edges"].columns[:3])
    ['from', 'to', 'support']
    """
    options = {name: value for name, value in locals().items() if name in UncertaintySettings.model_fields}
    with notebook_call(threads, progress) as listener:
        adata, settings, fit = target(adata, copy), UncertaintySettings.checked(options), None
        velocity = velocity if velocity != "velocity" or holds_fit(adata, velocity) else None
        written = Written(adata, f"uncertainty:{key_added}", velocity)
        if key_added in {*adata.uns, *adata.obsm} and not written.holds("uns", key_added):
            raise InputError(f"The AnnData has a '{key_added}' of its own in obsm or uns. Choose another `key_added`.")
        if velocity:
            fit = VelocityFit.of(adata, "the AnnData", embedding, velocity)
        source, string = source_of(adata, "the AnnData", settings, borrowed=True), _string(string_links, string_info)
        landscape = measure_landscape(checked_experiment(source, fit, string, settings, listener.warn), listener)

        own_copy(adata)
        store_landscape(adata, key_added, landscape)
        obs = pd.DataFrame({key_added + end: adata.obsm[key_added][name].array for end, name in OBS_COLUMNS.items()})
        written.put_columns("obs", obs, listener)
        params = settings.model_dump(mode="json", exclude_none=True)
        written.put("obsm", {key_added: adata.obsm[key_added]})
        written.put("uns", {key_added: adata.uns[key_added] | {"params": params}})
    return adata if copy else None


def _string(links: pd.DataFrame | None, info: pd.DataFrame | None) -> StringTables | None:
    if links is None and info is None:
        return None
    if not (isinstance(links, pd.DataFrame) and isinstance(info, pd.DataFrame)):
        raise InputError("The network needs both `string_links` and `string_info`, each as a DataFrame.")
    if not set(LINK_COLUMNS) <= set(links) or info.shape[1] < 2:
        raise InputError(
            f"`string_links` needs the columns {LINK_COLUMNS}, and `string_info` the ids, then the symbols."
        )
    symbols = dict(zip(info.iloc[:, 0], map(str, info.iloc[:, 1]), strict=True))
    return StringTables(symbols, [links], "`string_info`", "`string_links`")
