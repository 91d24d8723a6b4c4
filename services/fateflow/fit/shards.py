"""`placed.h5`: one shard of the cells of an atlas, as they were placed."""

from pathlib import Path

import numpy as np

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.io.provenance import code_version
from fateflow.io.safe_hdf5 import writing_hdf5
from fateflow.rpc.job import Input

SHARD_FILE = "placed.h5"
FORMAT = "fateflow-shard"


def save_shard(placement: dict[str, np.ndarray], shard: int, shards: int, posterior: Input, path: Path) -> None:
    with writing_hdf5(path) as file:
        file.attrs.update(format=FORMAT, shard=shard, shards=shards, posterior=posterior.digest, version=code_version())
        file.update(placement)


def read_shards(files: list[Input], posterior: Input) -> list[dict[str, np.ndarray]]:
    """In the order of their cells. Each shard of this `posterior` must be there once."""
    found, totals = {}, set()
    for each in files:
        with open_hdf5(each.path, "a shard of placed cells", each.name) as file:
            if file.attrs.get("format") != FORMAT:
                raise InputError(f"{each.name} is not a shard. Give the {SHARD_FILE} that 'fateflow place' wrote.")
            if (file.attrs["posterior"], file.attrs["version"]) != (posterior.digest, code_version()):
                raise InputError(f"{each.name} was not placed on {posterior.name} by this release. Place it again.")
            if (shard := int(file.attrs["shard"])) in found:
                raise InputError(f"--placed names shard {shard} twice. Give each once.")
            found[shard] = {name: values[()] for name, values in file.items()}
            totals.add(int(file.attrs["shards"]))
    if len(totals) > 1:
        raise InputError(f"The shards were cut in different ways (--shards {listing(map(str, sorted(totals)))}).")
    if missing := [str(shard) for shard in range(1, max(totals, default=0) + 1) if shard not in found]:
        raise InputError(f"--placed lacks shard {listing(missing)} of {max(totals)}. Give them all.")
    return [found[shard] for shard in sorted(found)]
