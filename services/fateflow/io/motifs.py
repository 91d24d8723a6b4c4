"""Binding models from JASPAR matrices and from ProBound. `name` is what the user calls a file, if not its path."""

import io
import json
import re
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from Bio import motifs

from fateflow.errors import InputError
from fateflow.io.paths import PathLike
from fateflow.io.tables import open_text
from fateflow.modules.motifs import BASES, Mode, Motif

PSEUDOCOUNT = 0.2  # For each base: the 0.8 a column of Nishida et al. 2009, Nucleic Acids Research 37:939.
JASPAR_FORM = "Each matrix needs a line '>ID NAME', then a row of counts for each of A, C, G and T."


def read_jaspar(path: PathLike, name: str | None = None) -> list[Motif]:
    """Count matrices. One named `FOS::JUN` counts for both factors."""
    name = name or str(path)
    with open_text(Path(path), name) as stream:
        lines = [" ".join(line.split()) for line in stream if line.strip() and not line.startswith("#")]
    found = []
    # A matrix at a time, since the parser passes over one that is cut short.
    for record in re.split(r"^(?=>)", "\n".join(lines), flags=re.MULTILINE):
        if not record:
            continue
        try:
            matrix = motifs.read(io.StringIO(record), "jaspar")
            counts = np.array([matrix.counts[base] for base in BASES])
            if record[0] != ">" or record.strip().count("\n") != len(BASES) or not (counts >= 0).all():
                raise ValueError
            odds = matrix.counts.normalize(pseudocounts=PSEUDOCOUNT).log_odds()
        except Exception:  # The parser raises Exception itself, among others.
            raise InputError(
                f"{name} is not in JASPAR format at '{record.splitlines()[0][:40]}'. {JASPAR_FORM}"
            ) from None
        factors = re.sub(r"\(.*\)", "", matrix.name).split("::")  # As in 'TFAP2A(var.2)' and 'FOS::JUN'.
        found.append(Motif(matrix.matrix_id, factors, [Mode(np.log(2) * np.array([odds[base] for base in BASES]).T)]))
    if not found:
        raise InputError(f"{name} is empty. {JASPAR_FORM}")
    return found


def read_probound(path: PathLike, name: str | None = None) -> list[Motif]:
    """One model, or MotifCentral's list of them (Rube et al. 2022). With no metadata, the file names the factor."""
    name = name or str(path)
    stem = PurePath(name).name.removesuffix(".gz").removesuffix(".json")
    with open_text(Path(path), name) as stream:
        text = stream.read()
    try:
        models = json.loads(text)
        return [_probound_motif(model, stem) for model in (models if isinstance(models, list) else [models])]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        problem = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{name} is not a ProBound model of DNA binding ({problem}). Give one fit's JSON, or a list of them."
        ) from None


def _probound_motif(model: dict[str, Any], stem: str) -> Motif:
    letters = model["modelSettings"].get("letterOrder", BASES)
    order, size = [letters.index(base) for base in BASES], len(letters)
    modes = []
    for terms in model["coefficients"]["bindingModes"]:
        if terms["mononucleotide"]:  # The mode of non-specific binding has none.
            bases = np.reshape(terms["mononucleotide"], (-1, size))[:, order].astype(float)
            pairs = [
                np.reshape(each, (len(bases) - distance, size, size))[:, order][:, :, order]
                for distance, each in enumerate(terms.get("dinucleotide", []), start=1)
            ]
            modes.append(Mode(bases, pairs, float(np.ravel((terms.get("activity") or [0])[0])[-1])))
    if not modes:
        raise ValueError("it has no specific binding mode")
    metadata = model.get("metadata", {})
    factors = [factor["gene_symbol"] for factor in metadata.get("factors", []) if factor.get("gene_symbol")]
    return Motif(f"ProBound {metadata.get('fit_id', stem)}", factors or [stem], modes)
