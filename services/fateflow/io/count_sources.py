"""Finding the counts in what the user names, and reading them in any supported format."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from anndata import AnnData

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.containers import ANNDATA_SUFFIXES, is_zarr
from fateflow.io.count_folders import read_alevin_fry, read_kb_lamanno, read_kb_nac, read_starsolo
from fateflow.io.h5ad import open_anndata
from fateflow.io.loom import open_loom
from fateflow.io.mtx import find_file
from fateflow.io.paths import files_in
from fateflow.io.provenance import file_digest
from fateflow.qc.drop_log import DropLog
from fateflow.qc.layers import read_counts
from fateflow.settings.prepare import PrepareSettings

FolderReader = Callable[[Path, int], AnnData]  # It takes the seed of the rounding.

# By the file that gives each layout away. kb-python's older layout has a spliced.mtx too, so it comes first.
FOLDER_READERS: dict[str, FolderReader] = {
    "quants_mat.mtx": read_alevin_fry,
    "cells_x_genes.nascent.mtx": read_kb_nac,
    "spliced.genes.txt": read_kb_lamanno,
    "spliced.mtx": read_starsolo,
}
# Where the tools put their counts. Raw comes before filtered, which lacks the empty droplets and the cells that are
# rich in introns only.
SUBFOLDERS = (
    ".",
    *(
        f"{parent}{prefix}{kind}"
        for parent in ("", "Velocyto/", "*Solo.out/Velocyto/")
        for kind in ("raw", "filtered")
        for prefix in ("", "velocyto_")  # nf-core/scrnaseq renames them so.
    ),
    *(f"{parent}alevin" for parent in ("", "af_quant/", "simpleaf_quant/af_quant/")),
    *(f"{parent}RNAvelocity_matrix" for parent in ("", "attachment/", "output/attachment/")),
    "counts_unfiltered",
    "counts_filtered",
)
TOOL_FOLDERS = {part.lstrip("*") for subfolder in SUBFOLDERS for part in subfolder.split("/")}
CURES = {
    ".rds": "It is an R object: save it with zellkonverter::writeH5AD or sceasy::convertFormat. ",
    ".h5seurat": 'It is an h5Seurat: SeuratDisk::Convert(FILE, dest = "h5ad") makes an h5ad of it. ',
    ".h5": "Cell Ranger's matrices hold no unspliced counts. ",
    **dict.fromkeys((".gz", ".zip", ".tar", ".tgz"), "If it is an archive, unpack it. "),
}


@dataclass(frozen=True)
class Source:
    """One input: the path that the user gave, and the file or folder that holds its counts."""

    given: Path
    path: Path
    folder_reader: FolderReader | None = None

    @classmethod
    def locate(cls, given: Path) -> "Source":
        if not given.exists():
            raise InputError(f"{given} does not exist. Check the path.")
        if is_zarr(given) or (given.is_file() and given.suffix.lower() in (*ANNDATA_SUFFIXES, ".loom")):
            return cls(given, given)
        if not given.is_dir():
            raise InputError(
                f"{given} is not an .h5ad, .h5mu or .loom file. {CURES.get(given.suffix.lower(), '')}Give one of those "
                "with spliced and unspliced counts, or the whole folder that STARsolo, alevin-fry or kb-python wrote."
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
        if not self.folder_reader:
            return self.path.stem or "sample"
        folder = self.given if self.given.name not in {*TOOL_FOLDERS, "", ".."} else self.given.resolve()
        name = next((part for part in reversed(folder.parts[1:]) if part not in TOOL_FOLDERS), folder.name or "sample")
        return name.removesuffix("Solo.out").removesuffix(".count").rstrip("._") or name

    def read(self, name: str, settings: PrepareSettings, log: DropLog) -> AnnData:
        """In the layout of `read_counts`. `name` is what results may call it."""
        if self.folder_reader:
            unnamed = settings.model_copy(update={"spliced_layer": None, "unspliced_layer": None})
            return read_counts(self.folder_reader(self.path, settings.seed), name, unnamed, log, packed=True)
        with (open_loom if self.path.suffix.lower() == ".loom" else open_anndata)(self.path, name) as stored:
            return read_counts(stored, name, settings, log, packed=True)


def digests_of(inputs: Iterable[Path]) -> dict[Path, str]:
    """The digest of each file. A zarr store has thousands, so it gets one digest of their names and digests."""
    digests = {}
    for path in inputs:
        if is_zarr(path):
            parts = "".join(f"{file_digest(path / name)}  {name}\n" for name in files_in(path))
            digests[path] = hashlib.sha256(parts.encode()).hexdigest()
        else:
            files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
            digests |= {file: file_digest(file) for file in files}
    return digests
