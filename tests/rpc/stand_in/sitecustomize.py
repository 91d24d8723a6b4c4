"""On PYTHONPATH, this replaces the numerics of fit and downstream with a quick job that a test can hold up.

Everything around them is real. The job's first input is a script in JSON.
"""

import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace


def run(job, settings):
    from fateflow.errors import InputError

    script = json.loads((source := next(iter(job.inputs.values()))).path.read_text())
    if "refuse" in script:
        raise InputError(f"Cannot read {source.path}.")
    resumed = job.checkpoint.exists()
    job.checkpoint.write_text("half way")
    (job.folder / "posterior.h5").write_text(json.dumps(script) + " " * script.get("padding", 0))
    (job.folder / "velocity.h5ad").write_text(json.dumps(script | {"is": "velocity"}))
    job.publish()
    print("A library's chatter, which it does not flush.")
    job.warn("Half way.")
    if "say_path" in script:
        job.warn(f"Read {source.name} as {source.path}.")
    while "gate" in script and not Path(script["gate"]).exists():
        time.sleep(0.02)
    summary = {"script": script, "resumed": resumed, "threads": settings.thread_count}
    summary["environment"] = {k: v for k, v in os.environ.items() if k.startswith(("FATEFLOW", "CUDA", "OMP"))}
    job.summarise("fit" if "counts" in job.inputs else "downstream", settings, [], summary)


sys.modules["fateflow.fit.job"] = sys.modules["fateflow.downstream.job"] = SimpleNamespace(run=run)
