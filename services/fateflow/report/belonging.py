"""Whether results are of one data set and one fit. Each must have read a file that the step before it wrote or read."""

from fateflow.errors import InputError
from fateflow.io.provenance import file_digest
from fateflow.report.results import Results, Step


def one_run(results: Results) -> Results:
    """A projection stands in for the fit, if that is absent or the other steps were run on the projection."""
    if project := results.get("project"):
        if reference := results.get("fit"):
            _require_made_from(project, reference, "posterior.h5")
        made = _digest(project, "velocity.h5ad")
        if not reference or any(made in step.summary["inputs"].values() for step in results.values()):
            results = results | {"fit": project}
    _require_one_fit(results)
    return results


def _require_one_fit(results: Results) -> None:
    prepare, fit, uncertainty = (results.get(name) for name in ("prepare", "fit", "uncertainty"))
    if "downstream" in results and not fit:  # Arrows under no verdict would mislead.
        raise InputError(f"{results['downstream'].folder} needs the verdict of its fit. Give the fit's folder too.")
    if "spatial" in results and not fit and len(results) > 1:
        raise InputError(f"Only its fit can tie {results['spatial'].folder} to the others. Give the fit's folder too.")
    if fit:
        for name, file in {"downstream": "posterior.h5", "spatial": "signatures.h5ad"}.items():
            if name in results:
                _require_made_from(results[name], fit, file)
        if prepare:
            _require_same_cells(fit, [(prepare, "counts.h5ad")])
    if not uncertainty:
        return
    if fit and uncertainty.summary["fit_verdict"]:
        _require_made_from(uncertainty, fit, "velocity.h5ad")
    elif sources := [(step, file) for step, file in ((prepare, "counts.h5ad"), (fit, "velocity.h5ad")) if step]:
        _require_same_cells(uncertainty, sources)


def _require_made_from(step: Step, fit: Step, name: str) -> None:
    if (digest := _digest(fit, name)) and digest not in step.summary["inputs"].values():
        raise InputError(f"{step.folder} was not made from the fit in {fit.folder}. Run {step.summary['step']} again.")


def _require_same_cells(step: Step, sources: list[tuple[Step, str]]) -> None:
    written = {_digest(source, name) for source, name in sources}
    # Cells that `prepare` merged or annotated are not those of any one of its inputs.
    whole = [
        each.summary for each, _ in sources if each.summary["step"] != "prepare" or len(each.summary["inputs"]) == 1
    ]
    read = {digest for summary in whole for digest in summary["inputs"].values()}
    if None not in written and (written | read).isdisjoint(step.summary["inputs"].values()):
        folders = " or ".join(str(source.folder) for source, _ in sources)
        raise InputError(
            f"{step.folder} was not made from the cells in {folders}. Give each data set its own report, "
            f"or run {step.summary['step']} again."
        )


def _digest(step: Step, name: str) -> str | None:
    """None only where the file is gone and its summary, of release 0.1.0, has no record of it."""
    path, recorded = step.folder / name, step.summary.get("outputs", {}).get(name)
    # An h5ad is large, and its user may have saved more in it since.
    return file_digest(path) if path.is_file() and not (recorded and name.endswith(".h5ad")) else recorded
