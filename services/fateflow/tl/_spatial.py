"""`ff.tl.spatial`"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeVar

import pandas as pd
from anndata import AnnData

from fateflow.core.checkpoint import Checkpoint
from fateflow.core.notebook import notebook_call, target
from fateflow.core.progress import Listener
from fateflow.core.written import Written
from fateflow.errors import InputError
from fateflow.model.stored import signatures_of
from fateflow.settings.spatial import SpatialSettings
from fateflow.tissue.alignment import Alignment
from fateflow.tissue.slide import on_tissue, slide_of

if TYPE_CHECKING:
    from fateflow.tissue.results import TissueMap

Slides = TypeVar("Slides", AnnData, Mapping[str, AnnData])


def spatial(
    slide: Slides,
    fitted: AnnData,
    *,
    cells_per_spot: float = 30.0,
    detection_shape: float = 20.0,
    map_genes: int = 2000,
    exclude_genes: str | Sequence[str] = (),
    block_spots: int = 6000,
    map_steps: int = 30_000,
    seed: int = 0,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threads: int | None = None,
    key: str = "velocity",
    key_added: str = "abundance",
    copy: bool = False,
    progress: bool = True,
) -> Slides | None:
    """Map the modules of a fit onto tissue, and say how much of the slide they explain.

    The model is cell2location's (Kleshchevnikov et al. 2022, doi:10.1038/s41587-021-01139-4). It needs the extra
    `spatial`.

    Parameters
    ----------
    slide
        One slide, or several by name, which are mapped together. Reads raw counts from `layers["counts"]`, `X` or
        `raw`, the coordinates from `obsm["spatial"]`, and `obs["in_tissue"]` if it is there.
    fitted
        Cells after :func:`~fateflow.tl.velocity`. Reads `uns["velocity_signatures"]`.
    cells_per_spot
        Cells that a spot is expected to hold.
    detection_shape
        How evenly a slide detects RNA. Take 200 for a very even one.
    map_genes
        The most genes to use: the best at telling modules apart.
    exclude_genes
        Symbols or ids to leave out, such as the markers to check the map with.
    block_spots
        The most spots to train at once. Memory grows with it.
    map_steps
        Steps after which training ends, settled or not.
    seed
        Seed of all random numbers.
    device
        Where to train. "auto" takes a GPU if there is one.
    threads
        Unset: every available core.
    key
        The `key_added` of the fit.
    key_added
        Starts every key that is written.
    copy
        Return a copy of each slide, and leave `slide` as it is.
    progress
        Show a progress bar.

    Returns
    -------
    The copy, or None. Spots off the tissue get missing values.

    `obsm["abundance"]`, `["abundance_q05"]`, `["abundance_q95"]`, `["abundance_sd"]`
        Tables of each module's abundance. It is relative, and no count of cells.
    `obs["abundance_module_0"]`, ...
        The same means, for scanpy's and squidpy's plots.
    `obs["abundance_time"]`, `["abundance_time_share"]`, `["abundance_counts"]`
        The modules' mean time, the share of the spot on which it rests, and the spot's counts of the genes used.
    `uns["abundance"]`
        The tables "slides" (with `explained` and `verdict`), "modules", "genes" and "module_pairs" (with `told_apart`),
        and "direction", "training" and "params".

    Examples
    --------
    >>> slide = adata.copy()
    >>> slide.obsm["spatial"] = slide.obsm["X_umap"]
    >>> ff.tl.spatial(slide, adata, cells_per_spot=1, map_steps=200)
    >>> slide.obsm["abundance"].shape[0] == slide.n_obs
    True
    """
    options = {name: value for name, value in locals().items() if name in SpatialSettings.model_fields}
    with notebook_call(threads, progress) as listener:
        given = slide if isinstance(slide, Mapping) else {"slide": slide}
        slides = {name: target(each, copy) for name, each in given.items()}
        settings = SpatialSettings.checked(options | {"name": list(slides)})
        _require_room(slides, key_added)
        read = [slide_of(each, f"the slide '{name}'", listener.warn) for name, each in slides.items()]
        alignment = Alignment.checked(signatures_of(target(fitted, False), key), read, settings, listener.warn)

        from fateflow.tissue.mapping import map_modules  # Only now, since it takes seconds to import.

        found = map_modules(alignment, settings, listener, Checkpoint())
        for name, each in slides.items():
            _write(each, name, found, key_added, key if given[name] is fitted else None, listener)
            each.uns[key_added]["params"] = settings.model_dump(mode="json", exclude_none=True, exclude={"name"})
    return (slides if isinstance(slide, Mapping) else slides["slide"]) if copy else None


def _require_room(slides: Mapping[str, AnnData], key: str) -> None:
    if not slides:
        raise InputError("`slide` holds no slide. Give an AnnData, or several by name.")
    for name, slide in slides.items():
        is_ours = isinstance(earlier := slide.uns.get(key), Mapping) and "training" in earlier
        if key in {*slide.uns, *slide.obsm} and not is_ours:
            raise InputError(f"The slide '{name}' has a '{key}' of its own in obsm or uns. Choose another `key_added`.")


def _write(slide: AnnData, name: str, found: "TissueMap", key: str, fit: str | None, listener: Listener) -> None:
    """`fit` is the key of the slide's own fit, if that is the one that was mapped."""

    def placed(table: pd.DataFrame) -> pd.DataFrame:
        own = table.iloc[found.alignment.rows_of(name)].set_axis(on_tissue(slide.obs))
        return own.reindex(range(slide.n_obs)).set_axis(slide.obs_names)

    obs = placed(found.spots.drop(columns=["slide", "x", "y", "empty"]).assign(**found.abundance())).add_prefix(
        f"{key}_"
    )
    written = Written(slide, f"spatial:{key}", fit)
    written.remove(lambda place: place[1] not in obs)  # Another fit may have fewer modules.
    written.put("obsm", {entry: placed(table) for entry, table in found.obsm(key).items()})
    written.put_columns("obs", obs, listener)
    written.put("uns", {key: found.record([name])})
