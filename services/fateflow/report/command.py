"""`fateflow report`, as a command and as a function."""

import argparse
import logging
import os
from pathlib import Path

from fateflow.io.outputs import file_output

logger = logging.getLogger(__name__)

REPORT_FILE = "report.html"
DEFAULT_TITLE = "fateflow report"
OUR_POLICY = b"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-"  # In every release.


def report(*folders: str | os.PathLike[str], out: str | os.PathLike[str], title: str = DEFAULT_TITLE) -> Path:
    """Write `report.html` to the folder `out`, and return its path.

    Each of `folders` is the output of one step, or holds such folders, as the pipeline's `--outdir` does.
    """
    from fateflow.report.belonging import one_run
    from fateflow.report.page import render_page
    from fateflow.report.results import read_results

    with file_output(Path(out), "report", REPORT_FILE, _is_our_page) as staging:
        results = one_run(read_results([Path(folder) for folder in folders]))
        (staging / REPORT_FILE).write_text(render_page(results, title), encoding="utf-8")
    return Path(out) / REPORT_FILE


def _is_our_page(path: Path) -> bool:
    with path.open("rb") as file:
        return OUR_POLICY in file.read(1024)


def register(commands: argparse._SubParsersAction) -> None:
    summary = "Gather the results of the steps in one page that opens offline."
    parser = commands.add_parser("report", help=summary, description=summary)
    parser.add_argument("folders", nargs="+", metavar="DIR", help="A step's results, or a folder of such folders.")
    parser.add_argument("--out", metavar="DIR", required=True, help=f"Folder for {REPORT_FILE}.")
    parser.add_argument("--title", default=DEFAULT_TITLE, help="Heading of the page. Default: %(default)s.")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    logger.info("The report: %s", report(*options.folders, out=options.out, title=options.title))
