"""Usage: install_conda.py PREFIX LIST...

Installs the locked conda-forge packages of each LIST, and no others. rattler comes from PyPI, so it needs no conda.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, install


async def main(prefix: str, *lists: str) -> None:
    pins = [pin for name in lists for pin in Path(name).read_text().split()]
    specs = ["{} =={} {}".format(*pin.split("=")) for pin in pins]
    found = await Gateway().query(["conda-forge"], ["linux-64", "noarch"], specs, recursive=False)
    records = {record.name.normalized: record for subdir in found for record in subdir}
    if missing := [pin for pin in pins if pin.partition("=")[0] not in records]:
        sys.exit(f"conda-forge no longer has {', '.join(missing)}.")
    await install(list(records.values()), Path(prefix).absolute(), show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can crash Python as it shuts down (PyO3/pyo3-async-runtimes, issue 40).
