"""The fit service's job, run in this process, which spares many small fits their start-up. The tests use it too."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import anndata

from fateflow.fit import job as fit_job
from fateflow.io.provenance import file_digest
from fateflow.model.posterior import Posterior
from fateflow.posterior.file import load_fit
from fateflow.rpc.job import Input, Job
from fateflow.rpc.store import Store
from fateflow.settings.fit import FitSettings

# Whether any transition is significant is settled before training, so a control needs no more steps than this.
FEW_STEPS = 100


class Fitted(NamedTuple):
    cells: anndata.AnnData
    summary: dict[str, Any]
    posterior: Posterior

    @property
    def direction(self) -> dict[str, Any]:
        return self.summary["direction"]


def fit_here(counts: anndata.AnnData, **options: Any) -> Fitted:
    with tempfile.TemporaryDirectory() as name:
        path, folder, store, events = Path(name, "counts.h5ad"), Path(name, "job"), Store(Path(name, "store")), []
        counts.copy().write_h5ad(path)
        folder.mkdir()
        job = Job(
            {"counts": Input(path, path.name, file_digest(path))},
            folder,
            store,
            events.append,
            Path(name, "checkpoint"),
        )
        fit_job.run(job, FitSettings.checked({"threads": 1, "device": "cpu"} | options))
        posterior = next(store.find(event.result.sha256) for event in events if event.HasField("result"))
        summary = json.loads((folder / "summary.json").read_text())
        return Fitted(anndata.read_h5ad(folder / "velocity.h5ad"), summary, load_fit(posterior).posterior)
