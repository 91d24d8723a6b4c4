"""Installs the wheel beside the newest scverse on Python 3.13, checks that it changes none of it, and runs the steps.

usage: python -m benchmarks.newest COUNTS.h5ad

It downloads a whole environment, with PyPI's torch, which is too much for the tests.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.whole_run import commands

ROOT = Path(__file__).parents[1]
# Without these floors, uv settles for old releases that have looser bounds.
NEWEST = ["anndata", "scanpy>=1.12", "scvelo", "cellrank>=2.3", "numba>=0.61"]


def run(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=Path, help="Such as velocity/pancreas.h5ad of the real data.")
    counts = parser.parse_args().counts
    uv = run(ROOT / "scripts/find-uv.sh").strip()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = folder / "env"

        def install(*wanted: str) -> dict[str, str]:
            run(uv, "pip", "install", "--quiet", "--python", env, *wanted)
            listed = json.loads(run(uv, "pip", "list", "--quiet", "--format", "json", "--python", env))
            return {package["name"]: package["version"] for package in listed}

        run(uv, "venv", "--quiet", "--python", "3.13", env)
        run(uv, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT)
        before = install(*NEWEST)
        after = install(f"{next(folder.glob('*.whl'))}[notebook]")
        for package in ("anndata", "scanpy", "scvelo", "cellrank", "numpy", "pandas", "torch", "pyro-ppl"):
            print(package, after[package])
        if changed := {key: (version, after.get(key)) for key, version in before.items() if after.get(key) != version}:
            raise SystemExit(f"The wheel changed {changed}.")
        for words in commands(counts, folder / "out").values():
            run(env / "bin/fateflow", *words[1:])
        print("verdict", json.loads((folder / "out/fit/summary.json").read_bytes())["direction"]["verdict"])


if __name__ == "__main__":
    main()
