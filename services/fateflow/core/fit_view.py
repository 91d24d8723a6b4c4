"""Reading a fit, and the analyses made of it, from an AnnData under any `key_added`."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from fateflow.core.cell_sample import OTHER_GENES, Expression, expressed, named_genes, sample_cells
from fateflow.core.columns import as_labels
from fateflow.core.expression import log_normalise
from fateflow.core.limits import MIN_GENES
from fateflow.core.matrices import CELLS_PER_READ, as_points, cell_sums, csr_chunks
from fateflow.core.messages import listing
from fateflow.core.neighbours import nearest_neighbours
from fateflow.core.notebook import prefixed, target
from fateflow.core.palette import cluster_colours
from fateflow.errors import InputError
from fateflow.settings.spelling import option

COMPONENTS = 30
NEIGHBOURS = 29  # scanpy's 30, which count the cell itself.
NEAR_NEIGHBOURS = 15  # For Leiden and UMAP.
# Entries of `uns`. The cells' part of the posterior is in `obsm`.
POSTERIOR, SIGNATURES, TABLE, ANALYSES = "velocity_posterior", "velocity_signatures", "velocity_table", "downstream"


class FitView:
    """The cells, and the fitted genes. `key` is the `key_added` of the fit, or of an analysis that was made of it.

    `layers` stands in for the AnnData's own where those stay in a file, and `name` is what messages call it.
    """

    def __init__(
        self,
        adata: AnnData,
        key: str = "velocity",
        *,
        name: str = "The AnnData",
        layers: Mapping[str, Any] | None = None,
        threads: int = 1,
    ) -> None:
        self.adata, self.key, self.name, self.threads = target(adata, copy=False), key, name, threads
        self._layers = layers
        self._keys = [key]  # Each was made of the next, and the last is the fit's.
        while prefixed("fit", self._keys[-1]) not in adata.uns:
            source = adata.uns.get(prefixed(ANALYSES, self._keys[-1]), {}).get("source")
            if source is None or source in self._keys:
                raise InputError(f"{name} holds no fit under the key '{key}'. Run ff.tl.velocity on it first.")
            self._keys.append(source)
        self.fit_key = self._keys[-1]

    def of_fit(self, part: str, name: str) -> Any:
        """What the fit wrote to `part`, such as "obs", under the default `name`. None if that is absent."""
        return getattr(self.adata, part).get(prefixed(name, self.fit_key))

    def result(self, part: str, name: str, made_by: str) -> Any:
        """What the function `made_by` wrote to `part` under the default `name`."""
        for key in self._keys:
            if (found := getattr(self.adata, part).get(prefixed(name, key))) is not None:
                return found
        raise InputError(f"{self.name} has no {part}['{prefixed(name, self.key)}']. Run ff.tl.{made_by} first.")

    @property
    def analyses(self) -> dict[str, Any]:
        """The tables of the analyses so far, and the choices that they were made with."""
        found: dict[str, Any] = {}
        for entry in (self.adata.uns.get(prefixed(ANALYSES, key), {}) for key in reversed(self._keys)):
            if "macrostates" in entry:  # Drivers belong to the fates that they were found for.
                found.pop("drivers", None)
            found |= entry
        return found

    def table(self, name: str, made_by: str) -> pd.DataFrame:
        if name not in self.analyses:
            raise InputError(f"{self.name} has no table '{name}' under the key '{self.key}'. Run ff.tl.{made_by}.")
        return self.analyses[name]

    @property
    def record(self) -> dict[str, Any]:
        return self.of_fit("uns", "fit")

    @property
    def verdict(self) -> str:
        return self.of_fit("uns", "direction")["verdict"]

    @cached_property
    def clusters(self) -> pd.Categorical:
        """Missing for every cell if the user has since removed the column."""
        obs = self.adata.obs
        return as_labels(obs.get(self.record.get("cluster_key"), pd.Series("", obs.index)))

    @property
    def has_own_clusters(self) -> bool:
        """Whether they are the fit's, or the numbers that preparing gave the cells."""
        is_prepared = (self.adata.uns.get("cluster_source"), self.record.get("cluster_key")) == ("fateflow", "clusters")
        return bool(self.record.get("own_clusters")) or (
            is_prepared and all(map(str.isdigit, self.clusters.categories))
        )

    @cached_property
    def states(self) -> pd.Categorical:
        """The clusters, named by their markers where they are our own."""
        if (table := self.analyses.get("states")) is None:
            return self.clusters
        return self.clusters.rename_categories(dict(zip(table["cluster"], table["name"], strict=True)))

    @cached_property
    def colours(self) -> dict[str, str]:
        """Of the `states`."""
        colours = cluster_colours(self.adata, self.record.get("cluster_key"))
        return dict(zip(self.states.categories, colours.values(), strict=True))

    @cached_property
    def time(self) -> np.ndarray:
        return self._required("obs", "time").to_numpy(np.float32)

    @property
    def time_sd(self) -> np.ndarray:
        return self._required("obs", "time_sd").to_numpy(np.float32)

    @property
    def lineage(self) -> np.ndarray:
        """(cells,) each one's path through the tree of modules."""
        return self._required("obs", "lineage").astype(int).to_numpy()

    @property
    def detection(self) -> np.ndarray:
        return self._required("obs", "detection").to_numpy(np.float32)

    @property
    def cycle_phase(self) -> np.ndarray:
        """(cells,) radians, or NaN for a cell that is not cycling."""
        phase = self.of_fit("obs", "cycle_phase")
        return np.full(self.adata.n_obs, np.nan) if phase is None else phase.to_numpy(float)

    @property
    def fit_errors(self) -> np.ndarray | None:
        """(G,) None for a fit of format 1."""
        errors = self.of_fit("var", "fit_error")
        return None if errors is None else errors.to_numpy(np.float32)[self.gene_columns]

    @cached_property
    def sample(self) -> np.ndarray:
        """Sorted positions: all cells, unless they are many."""
        if (stored := self._other_genes) is not None:
            return np.flatnonzero(np.diff(stored.indptr))
        stretch = self.of_fit("obs", "stretch")
        return sample_cells(self._required("obs", "lineage") if stretch is None else stretch)

    @cached_property
    def expression(self) -> Expression:
        counts, unfitted = self._sampled("spliced"), np.setdiff1d(np.arange(self.adata.n_vars), self.gene_columns)
        genes = np.r_[self.gene_columns, expressed(counts, unfitted)]
        counts, var = counts[:, genes], named_genes(self.adata.var).iloc[genes]
        if (stored := self._other_genes) is not None:
            counts = sparse.hstack([counts, stored[self.sample][:, :-1]], "csr")
            var = pd.concat([var, self.adata.uns[OTHER_GENES].astype(str)])
        return Expression(self.sample, var, counts.astype(np.float32))

    @cached_property
    def logged(self) -> sparse.csr_matrix:
        """log(1 + the counts of `expression`), as if every cell had the median total."""
        counts = self.expression.counts
        return log_normalise(counts, max(float(np.median(cell_sums(counts))), 1))

    @cached_property
    def unspliced(self) -> sparse.csr_matrix:
        """(sampled cells, G)"""
        return self._sampled("unspliced")[:, self.gene_columns].astype(np.float32)

    @cached_property
    def _other_genes(self) -> sparse.csr_matrix | None:
        stored, genes = self.adata.obsm.get(OTHER_GENES), self.adata.uns.get(OTHER_GENES)
        is_whole = sparse.issparse(stored) and genes is not None and stored.shape[1] == len(genes) + 1
        return stored.tocsr() if is_whole and stored.nnz else None

    def _sampled(self, name: str) -> sparse.csr_matrix:
        within = (self.sample[self.sample // CELLS_PER_READ == number] % CELLS_PER_READ for number in count())
        return sparse.vstack(
            [chunk[rows] for chunk, rows in zip(csr_chunks(self._layer(name)), within, strict=False)], "csr"
        )

    @cached_property
    def gene_columns(self) -> np.ndarray:
        return np.flatnonzero(self._required("var", "splicing_rate").notna())

    @cached_property
    def velocity_genes(self) -> np.ndarray:
        """The fitted genes that the arrows come from: those that fit well, unless too few do."""
        marks = self.of_fit("var", "velocity_genes")
        marked = np.flatnonzero(marks.to_numpy(bool)[self.gene_columns]) if marks is not None else ()
        return np.asarray(marked) if len(marked) >= MIN_GENES else np.arange(len(self.genes))

    @cached_property
    def var(self) -> pd.DataFrame:
        return self.adata.var.iloc[self.gene_columns]

    @cached_property
    def genes(self) -> np.ndarray:
        return self.var.index.to_numpy(str)

    @cached_property
    def components(self) -> np.ndarray:
        key = self.record.get("use_rep", "X_pca")
        if key not in self.adata.obsm or (points := as_points(self.adata.obsm[key])) is None:
            raise InputError(f"{self.name} no longer has the numbers in obsm['{key}'], which the fit used.")
        return np.nan_to_num(points[:, :COMPONENTS].astype(np.float32))

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Indices and distances, both (cells, k), nearest first: the fit's own graph if it is whole, or one like it."""
        links, made = self.adata.obsp.get("distances"), self.adata.uns.get("neighbors", {}).get("params", {})
        is_ours = made.get("method") == "knn" and made.get("use_rep") == self.record.get("use_rep", "X_pca")
        if not (is_ours and sparse.issparse(links) and links.nnz) or np.ptp(np.diff(links.tocsr().indptr)):
            indices, distances = self.nearest(NEIGHBOURS)
            return indices, distances.astype(np.float32)  # As the fit stores them. A UMAP turns on the last digit.
        links = links.tocsr()
        indices, distances = (part.reshape(self.adata.n_obs, -1) for part in (links.indices, links.data))
        order = np.argsort(distances, axis=1, kind="stable")
        return np.take_along_axis(indices, order, 1), np.take_along_axis(distances, order, 1)

    def nearest(self, k: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        return nearest_neighbours(self.components, min(k, self.adata.n_obs - 1), seed=seed, threads=self.threads)

    def embedding(self, basis: str) -> np.ndarray:
        """(cells, 2) from `obsm["X_basis"]`, or else from `obsm["basis"]`, as in scanpy."""
        obsm = self.adata.obsm
        if (key := next((key for key in (f"X_{basis}", basis) if key in obsm), None)) is None:
            found = ", ".join(name.removeprefix("X_") for name in obsm if name.startswith("X_"))
            raise InputError(f"{option('basis')}: {self.name} has no obsm['X_{basis}']. Choose from: {found}.")
        points = as_points(obsm[key])
        points = np.zeros((0, 0)) if points is None else points[:, :2].astype(np.float32)
        if points.shape[1] < 2 or not np.isfinite(points).all() or not np.ptp(points, axis=0).all():
            raise InputError(
                f"{self.name}: obsm['{key}'] does not give every cell a place in two dimensions. "
                f"Choose another with {option('basis')}, such as pca."
            )
        return points

    def lacks_umap(self, basis: str) -> bool:
        return basis == "umap" and not {"X_umap", "umap"} & set(self.adata.obsm)

    def layer_chunks(self, name: str) -> Iterator[np.ndarray]:
        """The `velocity_genes` of a dense layer of the fit, a few cells at a time."""
        layer, columns = self._layer(prefixed(name, self.fit_key)), self.gene_columns[self.velocity_genes]
        genes = columns if len(columns) < self.adata.n_vars else slice(None)
        for start in range(0, self.adata.n_obs, CELLS_PER_READ):
            chunk = np.asarray(layer[start : start + CELLS_PER_READ][:, genes], np.float32)
            if not np.isfinite(chunk).all():
                raise InputError(f"{self.name}: the layer '{name}' is not as the fit wrote it. Fit again.")
            yield chunk

    def layer_rows(self, name: str, cells: np.ndarray) -> np.ndarray:
        """Some cells of `layer_chunks`, in the order asked for."""
        rows = np.empty((len(cells), len(self.velocity_genes)), np.float32)
        for number, chunk in enumerate(self.layer_chunks(name)):
            here = cells // CELLS_PER_READ == number
            rows[here] = chunk[cells[here] % CELLS_PER_READ]
        return rows

    def count_chunks(self, name: str) -> Iterator[sparse.csr_matrix]:
        for chunk in csr_chunks(self._layer(name)):
            yield chunk[:, self.gene_columns] if len(self.genes) < self.adata.n_vars else chunk

    def logged_gene(self, gene: int) -> np.ndarray:
        """(cells,) of one gene of `expression`, with NaN outside the sample."""
        values = np.full(self.adata.n_obs, np.nan, np.float32)
        values[self.sample] = self.logged[:, gene].toarray().ravel()
        return values

    def has_layer(self, name: str) -> bool:
        return prefixed(name, self.fit_key) in (self._layers or self.adata.layers)

    def _layer(self, name: str) -> Any:
        if name not in (layers := self._layers or self.adata.layers):
            raise InputError(f"{self.name} has no layer '{name}' (found: {listing(filter(None, layers))}).")
        return layers[name]

    def _required(self, part: str, name: str) -> Any:
        if (found := self.of_fit(part, name)) is None:
            raise InputError(
                f"{self.name} no longer has the fit's {part}['{prefixed(name, self.fit_key)}']. Fit again."
            )
        return found


def numbered_repeats(names: list[str]) -> list[str]:
    return [
        f"{name} ({names[: place + 1].count(name)})" if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]


def commonest(labels: pd.Categorical) -> str | None:
    counts = labels.value_counts()
    return str(counts.idxmax()) if counts.any() else None
