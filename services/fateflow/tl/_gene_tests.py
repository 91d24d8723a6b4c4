"""`ff.tl.enrichment`, `ff.tl.risk_genes` and `ff.tl.binding`: tests of the modules' markers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from anndata import AnnData

from fateflow.core.genes import GeneNames
from fateflow.core.notebook import notebook_call
from fateflow.errors import InputError
from fateflow.modules import overlap
from fateflow.modules.binding import promoter_binding
from fateflow.modules.choices import as_names, find_lists, find_motifs, find_promoters, find_sets, no_match
from fateflow.modules.markers import Markers
from fateflow.modules.motifs import Motif
from fateflow.settings.spelling import option
from fateflow.tl._analysis import Analysis, begin

BINDING_FACTORS = 20


def enrichment(
    adata: AnnData,
    gene_sets: Mapping[str, Iterable[str]],
    *,
    orthologues: Iterable[tuple[str, str]] = (),
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test each module's top markers against gene sets, with the fitted genes as the background.

    Reads what `ff.tl.modules` wrote.

    Parameters
    ----------
    gene_sets
        The genes of each set, as `fateflow.io.gene_lists.read_gene_sets` gives them from a GMT file.
    orthologues
        Pairs of one of your genes and its name in the species of the sets.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the table `enrichment` to `uns["downstream"]`: the sets with a false discovery rate under 0.01.

    Examples
    --------
    >>> ff.tl.modules(adata)
    >>> best = adata.uns["downstream"]["markers"]["gene"][:5]
    >>> ff.tl.enrichment(adata, {"mine": best})
    >>> adata.uns["downstream"]["enrichment"]["gene_set"][0]
    'mine'
    """
    with notebook_call() as listener:
        analysis = begin(adata, key, key_added, copy, listener)
        sets = find_sets(gene_sets, GeneNames(analysis.view.var, orthologues), option("gene_sets"))
        add_enrichment(analysis, {("gene_sets", name): genes for name, genes in sets.items()})
    return analysis.view.adata if copy else None


def risk_genes(
    adata: AnnData,
    lists: Mapping[str, Iterable[str]] | Iterable[str],
    *,
    orthologues: Iterable[tuple[str, str]] = (),
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Look for listed genes, such as a disease's, among each module's top markers.

    Reads what `ff.tl.modules` wrote.

    Parameters
    ----------
    lists
        The genes' names, or several such lists by their titles.
    adata, orthologues, key, key_added, copy
        As in `ff.tl.enrichment`.

    Returns
    -------
    Writes the table `risk_genes` to `uns["downstream"]`.

    Examples
    --------
    >>> ff.tl.modules(adata)
    >>> ff.tl.risk_genes(adata, {"disease": adata.var_names[:10]})
    >>> set(adata.uns["downstream"]["risk_genes"]["list"])
    {'disease'}
    """
    with notebook_call() as listener:
        analysis = begin(adata, key, key_added, copy, listener)
        names = GeneNames(analysis.view.var, orthologues)
        titled = lists if isinstance(lists, Mapping) else {"risk_genes": as_names(lists)}
        if not (found := find_lists(titled, names, listener.warn)):
            raise InputError(no_match(option("lists")))
        add_risk_genes(analysis, found)
    return analysis.view.adata if copy else None


def binding(
    adata: AnnData,
    motifs: Iterable[Motif],
    promoters: Mapping[str, str],
    *,
    orthologues: Iterable[tuple[str, str]] = (),
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test whether each module's factors bind the promoters of its markers more than those of other genes.

    Reads what `ff.tl.modules` wrote. If that had no `tfs`, every gene with a binding model counts as a factor.

    Parameters
    ----------
    motifs
        Binding models, from `read_jaspar` or `read_probound` of `fateflow.io.motifs`.
    promoters
        Sequences of one length by gene, as from `fateflow.io.promoters.read_promoters(fasta, gtf, adata.var)`.
    adata, orthologues, key, key_added, copy
        As in `ff.tl.enrichment`.

    Returns
    -------
    Writes the tables `binding` and `module_binding` to `uns["downstream"]`.

    Examples
    --------
    >>> import numpy as np
    >>> from fateflow.modules.motifs import Mode, Motif
    >>> rng = np.random.default_rng(0)
    >>> promoters = {gene: "".join(rng.choice(list("ACGT"), 60)) for gene in adata.var_names}
    >>> ff.tl.modules(adata)
    >>> factor = adata.uns["downstream"]["markers"]["gene"][0]
    >>> ff.tl.binding(adata, [Motif("a site", [factor], [Mode(np.eye(4))])], promoters)
    >>> set(adata.uns["downstream"]["binding"]["models"])
    {'a site'}
    """
    with notebook_call() as listener:
        analysis = begin(adata, key, key_added, copy, listener)
        models = find_motifs(motifs, GeneNames(analysis.view.var, orthologues), option("motifs"))
        add_binding(analysis, models, find_promoters(promoters, analysis.view.genes))
    return analysis.view.adata if copy else None


def add_enrichment(analysis: Analysis, sets: Mapping[tuple[str, str], np.ndarray]) -> None:
    """`sets` are by library and name."""
    markers = Markers.of(analysis.view)
    analysis.put_table("enrichment", overlap.enrichment(markers.genes, len(markers.scores), sets, analysis.view.genes))


def add_risk_genes(analysis: Analysis, lists: Mapping[str, np.ndarray]) -> None:
    analysis.put_table("risk_genes", overlap.risk_overlap(Markers.of(analysis.view).genes, lists, analysis.view.genes))


def add_binding(analysis: Analysis, motifs: Mapping[int, list[Motif]], promoters: Mapping[int, str]) -> None:
    markers = Markers.of(analysis.view)
    if not len(markers.factors):
        markers = replace(markers, factors=np.array(sorted(motifs)))
    top = {module: ranked[:BINDING_FACTORS] for module, ranked in markers.made_factors.items()}
    found = promoter_binding(markers.genes, top, motifs, promoters, analysis.view.genes)
    analysis.put_table("binding", found.factors)
    analysis.put_table("module_binding", found.modules)
