"""New cells on an old fit, against planted trees whose truth the model had no part in."""

import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fateflow as ff
from benchmarks.fits import run_here
from benchmarks.trees import CYCLES, SHAPES, planted
from fateflow.errors import InputError
from fateflow.model.stored import fit_of
from fateflow.posterior.file import load_fit

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format_1"
QUIET = {"threads": 1, "progress": False, "copy": True}


def tree(seed=0):
    return planted(SHAPES["fork"], seed, genes=200, cells=240, changing=0.5, dispersion=10)


@pytest.fixture(scope="module")
def reference():
    return ff.tl.velocity(tree()[::2], root="ab", **QUIET)


@pytest.fixture
def new():
    return tree()[1::2].copy()


def measured_otherwise(cells, depth=0.5, sd=0.4):
    """Thinned to another depth, with a capture of its own for each gene, and with fewer introns."""
    rng, cells = np.random.default_rng(1), cells.copy()
    kept = np.minimum(depth * rng.lognormal(0, sd, cells.n_vars), 1)
    for name, share in (("spliced", 1), ("unspliced", 0.6)):
        cells.layers[name] = sparse.csr_matrix(rng.binomial(cells.layers[name].toarray(), share * kept))
    return cells


def true_hours(cells, reference):
    """The time that the reference gives to cells of the same step and true time."""
    hours = pd.Series(np.nan, cells.obs_names)
    for step, own in cells.obs.groupby("clusters", observed=True):
        known = reference.obs[reference.obs["clusters"] == step]
        hours[own.index] = np.polyval(np.polyfit(known["true_time"], known["time"], 2), own["true_time"])
    return hours


def sample_of(placed):
    return placed.uns["projection"]["samples"].iloc[0]


def test_new_cells_get_the_references_times_labels_and_velocities(reference, new):
    placed = ff.tl.project(measured_otherwise(new), reference, **QUIET)
    assert placed.obs["time"].corr(new.obs["true_time"], "spearman") > 0.95
    assert abs((placed.obs["time"] - true_hours(new, reference)).mean()) < 0.02 * reference.obs["time"].max()
    assert (placed.obs["reference_cluster"] == placed.obs["clusters"].astype(str)).mean() > 0.85
    assert placed.obs["is_novel"].mean() < 0.02
    pd.testing.assert_series_equal(placed.var["degradation_rate"], reference.var["degradation_rate"])
    ours, twins = (np.nan_to_num(each.layers["velocity"]) for each in (placed, reference))  # Neighbours in true time.
    assert np.median((ours * twins).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(twins, axis=1)) > 0.9
    sample = sample_of(placed)
    assert (sample["pace"], placed.uns["projection"]["missing_fates"]) == ("same", [])
    assert sample["gene_effect_sd"] == pytest.approx(0.4, abs=0.08)
    assert sample["depth"] == pytest.approx(0.45, abs=0.08)


def test_gene_effects_absorb_neither_a_delay_nor_a_missing_fate(reference, new):
    is_kept = np.random.default_rng(0).random(new.n_obs) > new.obs["true_time"] / 4
    late, lacking = new[is_kept].copy(), new[new.obs["clusters"] != "ef"].copy()
    delay = reference.obs["time"].mean() - true_hours(late, reference).mean()
    late.obs["sample"], lacking.obs["sample"] = "late", "lacking"
    both = anndata.concat([measured_otherwise(late), measured_otherwise(lacking, 0.7)], index_unique="-")
    found = ff.tl.project(both, reference, **QUIET).uns["projection"]
    samples, fates = found["samples"].set_index("sample"), found["fates"]
    assert samples["pace"].to_dict() == {"late": "behind", "lacking": "same"}
    assert samples.loc["late", "delay_hours"] == pytest.approx(delay, rel=0.15)
    assert fates[fates["status"] != "present"][["sample", "fate"]].to_numpy().tolist() == [["lacking", "ef"]]
    assert "lacks the fate 'ef'" in found["message"]


def test_a_sample_that_stops_early_has_reached_no_fate(reference, new):
    found = ff.tl.project(new[new.obs["true_time"] < 1.5], reference, **QUIET).uns["projection"]
    assert (set(found["fates"]["status"]), found["missing_fates"]) == ({"not_reached"}, [])
    assert found["samples"]["pace"].item() == "behind"


def test_strangers_are_novel_among_known_cells_and_on_their_own(reference, new):
    strangers = tree(seed=1)[::12]
    mixed = ff.tl.project(anndata.concat([new, strangers], index_unique="-"), reference, **QUIET).obs
    assert mixed["is_novel"][new.n_obs :].all()
    assert mixed["is_novel"][: new.n_obs].mean() < 0.02
    assert mixed["stretch"].isna().equals(mixed["is_novel"])
    with pytest.warns(UserWarning, match="unlike any in the reference"):
        assert ff.tl.project(strangers, reference, **QUIET).obs["is_novel"].mean() > 0.9


@pytest.mark.parametrize("zero_filled", [False, True])
def test_missing_genes_are_counted_and_the_others_place_the_cells(reference, new, zero_filled):
    order = np.random.default_rng(0).permutation(new.n_vars)
    fitted = reference.var["splicing_rate"].notna()
    if zero_filled:
        for name in ("spliced", "unspliced"):
            new.layers[name] = new.layers[name].multiply(order < 120).tocsr()
        placed = ff.tl.project(new, reference, **QUIET)
        assert sample_of(placed)["unmeasured_genes"] == fitted[order >= 120].sum()
    else:
        with pytest.warns(UserWarning, match=f"lacks {fitted.iloc[order[120:]].sum()} of the reference's"):
            placed = ff.tl.project(new[:, order[:120]], reference, **QUIET)
        np.testing.assert_array_equal(placed.var["splicing_rate"], reference.var["splicing_rate"].iloc[order[:120]])
        expected = reference.layers["Ms"][:, order[:120]]
        assert np.nanmedian(np.abs(placed.layers["Ms"].mean(0) / expected.mean(0) - 1)) < 0.05
    assert placed.obs["time"].corr(new.obs["true_time"], "spearman") > 0.95
    assert placed.obs["is_novel"].mean() < 0.02


def test_a_posterior_alone_gives_the_same_times_and_claims_no_direction(reference, new, tmp_path):
    whole, bare = (ff.tl.project(new, each, **QUIET) for each in (reference, fit_of(reference)))
    np.testing.assert_allclose(bare.obs["time"], whole.obs["time"], atol=0.01 * whole.obs["time"].max())
    assert (whole.uns["direction"]["verdict"], bare.uns["direction"]["verdict"]) == ("supported", "no_evidence")
    for each in (whole, bare):
        each.write_h5ad(tmp_path / "placed.h5ad")
    assert anndata.read_h5ad(tmp_path / "placed.h5ad").uns["projection"]["message"] == bare.uns["projection"]["message"]


def test_cycling_cells_get_their_phases_and_are_not_novel():
    cells = planted(CYCLES["loop with an exit"], genes=120, cells=160)
    whole = ff.tl.velocity(cells[::2], **QUIET)
    placed = ff.tl.project(measured_otherwise(cells[1::2], 0.8, 0.2), whole, **QUIET)
    apart = placed.obs["cycle_phase"].to_numpy() - whole.obs["cycle_phase"].to_numpy()  # Neighbours in true time.
    assert np.isfinite(apart).sum() > 0.9 * whole.obs["cycle_phase"].count() > 200
    assert np.nanmean(np.cos(apart)) > 0.85
    assert placed.obs["is_novel"].mean() < 0.02
    parts = placed.layers["velocity_cycle"] + placed.layers["velocity_differentiation"]
    np.testing.assert_allclose(parts, placed.layers["velocity"], atol=1e-4)


def test_the_table_of_a_fit_gives_the_layers_that_its_draws_do(reference, new):
    without = reference.copy()
    del without.uns["velocity_table"]
    tabled, drawn = (ff.tl.project(new, each, **QUIET) for each in (reference, without))
    np.testing.assert_array_equal(tabled.obs["time"], drawn.obs["time"])
    for name in ("Ms", "Mu", "velocity"):
        difference = np.nanmean(np.abs(tabled.layers[name] - drawn.layers[name]))
        assert difference < 0.01 * np.nanmean(np.abs(drawn.layers[name]))


def test_a_later_fit_leaves_nothing_of_a_projection(reference, new):
    cells = ff.tl.velocity(ff.tl.project(new[::4], reference, **QUIET), max_steps=20, **QUIET)
    assert not {"is_novel", "misfit", "projection"} & {*cells.obs, *cells.uns}


def test_the_analyses_and_the_figure_take_a_projection(reference, new):
    placed = ff.tl.project(new[new.obs["clusters"] != "ef"], reference, key_added="on", **QUIET)
    ff.tl.velocity_graph(placed, key="on", basis="pca", progress=False)
    ff.tl.fates(placed, key="on")
    assert "cd" in placed.uns["on_terminal_states"]
    assert "missing" in [text.get_text() for text in ff.pl.projection(placed, key="on").axes[1].texts]


def test_what_cannot_be_projected_is_refused(reference, new):
    with pytest.raises(InputError, match="holds no fit"):
        ff.tl.project(new, new)
    with pytest.raises(InputError, match="load_fit"):
        ff.tl.project(new, "fit")
    with pytest.raises(InputError, match="cluster_key"):
        ff.tl.project(new, reference, cluster_key="absent")
    copied = anndata.AnnData(obs=new.obs, var=new.var, layers=dict.fromkeys(("spliced", "unspliced"), new.X))
    with pytest.raises(InputError, match="are the same"):
        ff.tl.project(copied, reference)
    new.var_names = [f"ENSG{gene}" for gene in range(new.n_vars)]
    with pytest.raises(InputError, match=r"has 0 of the .* named like 'ENSG0'"):
        ff.tl.project(new, reference)
    assert "time" not in new.obs


def test_a_fit_of_format_1_is_a_reference(tmp_path):
    old = anndata.read_h5ad(FORMAT_1 / "velocity.h5ad")
    counts = anndata.AnnData(obs=old.obs[["sample"]], var=old.var[[]])
    counts.layers.update({name: old.layers[name] for name in ("spliced", "unspliced")})
    counts.write_h5ad(tmp_path / "counts.h5ad")
    files = {name.stem: name for name in FORMAT_1.iterdir()} | {"counts": tmp_path / "counts.h5ad"}
    summary = run_here("project", files, tmp_path / "out")
    placed = anndata.read_h5ad(tmp_path / "out" / "velocity.h5ad")
    assert (np.abs(placed.obs["time"] - old.obs["time"]) < 2 * old.obs["time_sd"]).mean() > 0.85
    assert placed.obs["detection"].corr(old.obs["detection"]) > 0.9
    assert np.median(placed.obs["detection"] / old.obs["detection"]) == pytest.approx(1, abs=0.25)
    assert summary["direction"] == json.loads((FORMAT_1 / "summary.json").read_text())["direction"]
    assert summary["projection"]["novel_cells"] <= 3


def test_the_command_gives_the_functions_numbers_and_a_folder_for_the_later_steps(new, fateflow, tmp_path):
    tree()[::2].copy().write_h5ad(tmp_path / "old.h5ad")
    run_here("fit", {"counts": tmp_path / "old.h5ad"}, tmp_path / "fit", root="ab")
    new = new[new.obs["clusters"] != "ef"].copy()
    new.obsm["X_umap"] = np.random.default_rng(0).normal(size=(new.n_obs, 2))
    new.write_h5ad(tmp_path / "new.h5ad")
    said = fateflow("project", tmp_path / "fit", tmp_path / "new.h5ad", "--out", tmp_path / "out", "--threads", 1)
    assert "lacks the fate 'ef'" in said.stderr
    written, summary = anndata.read_h5ad(tmp_path / "out/velocity.h5ad"), tmp_path / "out/summary.json"
    placed = ff.tl.project(new, load_fit(tmp_path / "fit"), subset=True, **QUIET)
    np.testing.assert_array_equal(written.layers["velocity"], placed.layers["velocity"])
    np.testing.assert_allclose(written.obs["time"], placed.obs["time"], atol=0.01 * placed.obs["time"].max())
    assert json.loads(summary.read_text())["step"] == "project"
    assert {path.name for path in (tmp_path / "out").iterdir()} == {path.name for path in (tmp_path / "fit").iterdir()}
    refusal = fateflow("project", tmp_path / "fit", tmp_path / "new.h5ad", "--out", tmp_path / "fit", expect=2)
    assert "its own --out" in refusal.stderr


def test_held_out_pancreas_is_placed_and_another_tissue_is_novel(data):
    pancreas = anndata.read_h5ad(data / "velocity/pancreas.h5ad")
    known = ff.tl.velocity(pancreas[::3], genes=1000, **QUIET)
    assert ff.tl.project(pancreas[1::6], known, **QUIET).obs["is_novel"].mean() < 0.05
    with pytest.warns(UserWarning, match="unlike any|lacks|ambiguous"):
        brain = ff.tl.project(anndata.read_h5ad(data / "velocity/dentate_gyrus_100.h5ad"), known, **QUIET)
    assert brain.obs["is_novel"].mean() > 0.8


@pytest.mark.parametrize("samples", [1, 4])
def test_the_new_cells_may_have_fewer_or_more_samples_than_the_reference(new, samples):
    known = tree()[::2].copy()
    for name, cells, count in (("known", known, 3), ("new", new, samples)):
        cells.obs["sample"] = pd.Categorical([f"{name}{at % count}" for at in range(cells.n_obs)])
    fitted = ff.tl.velocity(known, root="ab", **QUIET)
    del fitted.uns["velocity_table"]  # So that its genes are drawn, as those of a stored posterior are.
    placed = ff.tl.project(new, fitted, **QUIET)
    assert len(placed.uns["projection"]["samples"]) == samples
    assert placed.obs["time"].corr(true_hours(new, fitted), "spearman") > 0.95
