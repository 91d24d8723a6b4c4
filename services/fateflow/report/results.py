"""Finding the steps' results. A folder's `summary.json` says which step wrote it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fateflow.errors import InputError
from fateflow.io.paths import distinct_names, scrubbed
from fateflow.io.provenance import SUMMARY_FILE, SUMMARY_FORMAT_VERSION

STEPS = ("prepare", "fit", "project", "downstream", "uncertainty", "spatial")


@dataclass(frozen=True)
class Step:
    folder: Path
    summary: dict[str, Any]


Results = dict[str, Step]  # By the step's name. A step that was not run is absent.


def read_results(folders: Sequence[Path]) -> Results:
    results: Results = {}
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the --out folders of the steps.")
        paths = [*folder.glob(SUMMARY_FILE), *sorted(folder.glob(f"*/{SUMMARY_FILE}"))]
        steps = [step for step in map(_read_step, paths) if step.summary.get("step") in STEPS]
        if not steps:
            raise InputError(f"{folder} holds no {SUMMARY_FILE} of {', '.join(STEPS)}. Give a step's --out folder.")
        for step in steps:
            first = results.setdefault(step.summary["step"], step)
            if not first.folder.samefile(step.folder):
                raise InputError(
                    f"{first.folder} and {step.folder} both hold results of '{step.summary['step']}'. "
                    "Name the folders of one run."
                )
    return {name: results[name] for name in STEPS if name in results}


def _read_step(path: Path) -> Step:
    try:
        summary = dict(json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a step's summary ({error}). Run that step again.") from None
    if summary.get("step") in STEPS and summary.get("format_version", 0) > SUMMARY_FORMAT_VERSION:
        raise InputError(f"{path} comes from a newer fateflow. Upgrade to read it.")
    if summary.get("step") in STEPS:
        if not isinstance(summary.get("inputs"), dict):
            raise InputError(f"{path} is not a step's summary: it lists no inputs. Run that step again.")
        # Release 0.1.0 recorded whole paths, and the page is meant for mailing.
        names = distinct_names(summary["inputs"])
        summary["inputs"] = {names[given]: digest for given, digest in summary["inputs"].items()}
        summary |= {key: scrubbed(summary[key], names) for key in ("warnings", "settings", "skipped") if key in summary}
    return Step(path.parent, summary)
