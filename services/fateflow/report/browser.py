"""The data of the gene browser, packed to lie inside the page. `browser.js` unpacks and draws it."""

import base64
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fateflow.errors import InputError
from fateflow.report.results import Step

BROWSER_FILE = "gene_browser.npz"
GENES_PER_BLOCK = 32  # The page unpacks one block at a time.
# A count takes one byte. Small ones are exact, and the others within 2.5%.
COUNT_OF_BYTE = np.concatenate([np.arange(128), np.geomspace(128, 2**16 - 1, 128).round()])
CURVE_STEPS = 2**16 - 1


class Browser(NamedTuple):
    cells: int
    genes: int
    genes_left_out: int
    json: str


def packed_browser(step: Step, most_bytes: int) -> Browser | None:
    """The file lists the genes that matter most first, and the page takes as many as `most_bytes` hold."""
    if BROWSER_FILE not in step.summary.get("files", ()):
        return None
    try:
        with np.load(step.folder / BROWSER_FILE) as file:
            return _packed(dict(file), most_bytes)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{step.folder / BROWSER_FILE} is missing or damaged. Run downstream again.") from None


def _packed(data: Mapping[str, np.ndarray], most_bytes: int) -> Browser:
    tops, blocks = data["curves"].max(axis=(1, 2, 3), initial=1e-9), []
    for block in _blocks(data, tops):
        blocks.append(block)
        if (most_bytes := most_bytes - len(block)) < 0:
            break
    genes = data["genes"][: GENES_PER_BLOCK * len(blocks)]
    plain = ("cluster", "cluster_names", "cluster_colours", "lineage_names")
    scene = {
        **{name: data[name].tolist() for name in plain},
        **{name: _rounded(data[name]) for name in ("xy", "time", "size", "curve_time")},
        "phase": _rounded(data["phase"]) if "phase" in data else [],
        "on_lineage": data["on_lineage"].astype(int).tolist(),
        "genes": genes.tolist(),
        "fit_error": _rounded(data["fit_error"][: len(genes)]),
        "curve_unit": (tops[: len(genes)] / CURVE_STEPS).tolist(),
        "count_of_byte": COUNT_OF_BYTE.astype(int).tolist(),
        "genes_per_block": GENES_PER_BLOCK,
        "blocks": blocks,
    }
    text = json.dumps(scene, separators=(",", ":"))
    return Browser(len(data["time"]), len(genes), len(data["genes"]) - len(genes), text)


def _blocks(data: Mapping[str, np.ndarray], tops: np.ndarray) -> Iterator[str]:
    """Each holds its genes' spliced counts, then the unspliced counts and the curves of those that were fitted."""
    byte_of_count = np.searchsorted((COUNT_OF_BYTE[1:] + COUNT_OF_BYTE[:-1]) / 2, np.arange(2**16)).astype(np.uint8)
    for first in range(0, len(data["genes"]), GENES_PER_BLOCK):
        own = slice(first, first + GENES_PER_BLOCK)
        curves = data["curves"][own].clip(0) / tops[own, None, None, None] * CURVE_STEPS
        parts = [*(byte_of_count[data[layer][own]] for layer in ("spliced", "unspliced")), curves.round().astype("<u2")]
        packer = zlib.compressobj(strategy=zlib.Z_RLE)  # Counts hold runs of zeros, and no phrases to search for.
        yield base64.b64encode(packer.compress(b"".join(map(np.ndarray.tobytes, parts))) + packer.flush()).decode()


def _rounded(values: np.ndarray) -> list:
    """To four digits, with None for a missing value."""
    return np.vectorize(lambda value: float(f"{value:.4g}") if np.isfinite(value) else None, "O")(values).tolist()
