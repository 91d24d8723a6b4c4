"""Reading counts in any supported format to one layout.

Every reader gives cells x genes under the cells' own names, with the int32 CSR layers `spliced`, `unspliced` and
perhaps `ambiguous`, and with `var["gene_id"]` and `var["gene_symbol"]`, which are equal where only one is known.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from anndata import AnnData

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.count_folders import read_alevin_fry, read_kb_lamanno, read_kb_nac, read_starsolo
from fateflow.io.loom import read_loom
from fateflow.io.mtx import find_file
from fateflow.io.provenance import file_digest
from fateflow.prepare.readers.h5ad import read_h5ad
from fateflow.settings.prepare import PrepareSettings

Reader = Callable[[Path, PrepareSettings], AnnData]

FILE_READERS: dict[str, Reader] = {".h5ad": read_h5ad, ".loom": read_loom}
# By the file that gives each layout away. kb-python's older layout has a spliced.mtx too, so it comes first.
FOLDER_READERS: dict[str, Reader] = {
    "quants_mat.mtx": read_alevin_fry,
    "cells_x_genes.nascent.mtx": read_kb_nac,
    "spliced.genes.txt": read_kb_lamanno,
    "spliced.mtx": read_starsolo,
}
# Where the tools put their counts. Raw comes before filtered, which lacks the empty droplets and the cells that are
# rich in introns only.
SUBFOLDERS = (
    ".",
    *(f"{parent}{kind}" for parent in ("", "Velocyto/", "*Solo.out/Velocyto/") for kind in ("raw", "filtered")),
    "alevin",
    "af_quant/alevin",
    "counts_unfiltered",
    "counts_filtered",
)
TOOL_FOLDERS = {part.lstrip("*") for subfolder in SUBFOLDERS for part in subfolder.split("/")}


@dataclass(frozen=True)
class Source:
    """One input: the path that the user gave, and the file or folder that holds its counts."""

    given: Path
    path: Path
    reader: Reader

    @classmethod
    def locate(cls, given: Path) -> "Source":
        if not given.exists():
            raise InputError(f"{given} does not exist. Check the path.")
        if given.is_file() and given.suffix.lower() in FILE_READERS:
            return cls(given, given, FILE_READERS[given.suffix.lower()])
        if not given.is_dir():
            raise InputError(
                f"{given} is not an .h5ad or .loom file. Give one of those with spliced and unspliced counts, "
                "or the whole folder that STARsolo, alevin-fry or kb-python wrote."
            )
        for pattern in SUBFOLDERS:
            folders = [given] if pattern == "." else sorted(given.glob(pattern))
            if len(folders) > 1:
                raise InputError(f"{given} holds several runs ({listing(folders, 3)}). Give each as its own input.")
            for marker, reader in FOLDER_READERS.items():
                if folders and find_file(folders[0], marker):
                    return cls(given, folders[0], reader)
        raise InputError(
            f"{given} holds no spliced and unspliced counts (found: {listing(sorted(p.name for p in given.iterdir()))})"
            ". Give one sample's folder from STARsolo with --soloFeatures Gene Velocyto, from alevin-fry in USA mode, "
            "or from kb-python's nac or lamanno workflow."
        )

    @property
    def sample_name(self) -> str:
        """The file's name, or that of the nearest folder which the tool did not name."""
        if self.path.is_file():
            return self.path.stem
        folder = self.given if self.given.name not in {*TOOL_FOLDERS, "", ".."} else self.given.resolve()
        name = next((part for part in reversed(folder.parts[1:]) if part not in TOOL_FOLDERS), folder.name or "sample")
        return name.removesuffix("Solo.out").rstrip("._") or name

    def read(self, settings: PrepareSettings) -> AnnData:
        return self.reader(self.path, settings)

    def digests(self) -> dict[str, str]:
        files = [self.path] if self.path.is_file() else sorted(filter(Path.is_file, self.path.iterdir()))
        return {str(path): file_digest(path) for path in files}
