"""The rival methods, in an environment of their own."""

import subprocess
from pathlib import Path

import numpy as np

from benchmarks.measure import CACHE, ROOT, Cost, cost_of

PEERS = {"scvelo_stochastic": "scVelo stochastic", "scvelo_dynamical": "scVelo dynamical", "velovi": "veloVI"}
ENVIRONMENT = CACHE / "peers-env"


def run_peer(method: str, counts: Path, result: Path, runs: int = 1) -> Cost:
    uv = subprocess.check_output([ROOT / "scripts" / "find-uv.sh"], text=True).strip()
    if not ENVIRONMENT.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", ROOT / ".venv/bin/python", ENVIRONMENT], check=True)
    requirements = ROOT / "requirements" / "peers.txt"
    subprocess.run([uv, "pip", "install", "--quiet", "--python", ENVIRONMENT, "-r", requirements], check=True)
    return cost_of(ENVIRONMENT / "bin" / "python", ROOT / "benchmarks" / "run_peer.py", method, counts, result, runs)


def peer_result(method: str, counts: Path) -> Path:
    (CACHE / "peers").mkdir(parents=True, exist_ok=True)
    return CACHE / "peers" / f"{counts.stem}.{method}.npz"


def peer_layers(method: str, counts: Path) -> tuple[np.ndarray, np.ndarray]:
    """A peer's `velocity` and `Ms` on its own choice of genes. Cached, since veloVI takes a quarter of an hour."""
    if not (result := peer_result(method, counts)).exists():
        run_peer(method, counts, result)
    with np.load(result) as layers:
        return np.nan_to_num(layers["velocity"]), layers["Ms"]
