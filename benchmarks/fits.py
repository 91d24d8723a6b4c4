"""The fit service's job, run in this process, which spares many small fits their start-up. The tests use it too."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import anndata

from fateflow.fit.service import SERVICE
from fateflow.io.provenance import file_digest
from fateflow.model.posterior import Posterior
from fateflow.posterior.file import load_fit
from fateflow.rpc.job import Input, Job
from fateflow.rpc.store import Store

# Whether any transition is significant is settled before training, so a control needs no more steps than this.
FEW_STEPS = 2


class Fitted(NamedTuple):
    cells: anndata.AnnData
    summary: dict[str, Any]
    posterior: Posterior

    @property
    def direction(self) -> dict[str, Any]:
        return self.summary["direction"]


def run_here(step: str, inputs: dict[str, Path], out: Path, **options: Any) -> dict[str, Any]:
    """One call of the service, on files by their roles. Returns the summary."""
    call, events = SERVICE.calls[step], []
    files = {role: Input(Path(path), Path(path).name, file_digest(Path(path))) for role, path in inputs.items()}
    defaults = {"threads": 1} | ({"device": "cpu"} if step == "fit" else {})
    out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as name:
        job = Job(files, out, Store(Path(name, "store")), events.append, Path(name, "checkpoint"))
        call.job_function()(job, call.settings.checked(defaults | options))
        for result in (event.result for event in events if event.HasField("result")):
            job.store.find(result.sha256).replace(out / result.name)
    return json.loads((out / "summary.json").read_text())


def fit_here(counts: anndata.AnnData, **options: Any) -> Fitted:
    with tempfile.TemporaryDirectory() as name:
        path, out = Path(name, "counts.h5ad"), Path(name, "fit")
        counts.copy().write_h5ad(path)
        summary = run_here("fit", {"counts": path}, out, **options)
        return Fitted(anndata.read_h5ad(out / "velocity.h5ad"), summary, load_fit(out).posterior)
