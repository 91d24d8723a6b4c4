"""Options and refusals."""

import shutil
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import read_elem, write_elem
from scipy import sparse

from fateflow.core import cell_sample
from fateflow.core.fit_view import FitView
from fateflow.core.labels import find_steps
from fateflow.downstream import job as downstream_job
from fateflow.downstream import run
from fateflow.downstream.command import FILES, FIT_FILES
from fateflow.downstream.service import SERVICE
from fateflow.errors import InputError
from fateflow.modules.design import read_design
from fateflow.rpc.job import Input, Job
from fateflow.settings.downstream import DownstreamSettings
from fateflow.tl import _analysis


@pytest.fixture
def fit(tmp_path):
    """A small fit of the first released format."""
    return shutil.copytree(Path(__file__).parents[1] / "stored/format_1", tmp_path / "fit")


@pytest.fixture
def analyse(fit, tmp_path, monkeypatch):
    """The job on `fit`, in this process and with no figures."""
    monkeypatch.setattr(run, "save_figures", lambda *_: None)

    def call(files=None, **options):
        paths = {role: fit / name for role, name in FIT_FILES.items()} | (files or {})
        (out := tmp_path / "out").mkdir(exist_ok=True)
        job = Job({role: Input(path, path.name, "") for role, path in paths.items()}, out, None, id, out / "none")
        downstream_job.run(job, DownstreamSettings.checked({"threads": 1, "draws": 2} | options))
        return job

    return call


def change(fit, key, how):
    with h5py.File(fit / "velocity.h5ad", "r+") as file:
        write_elem(file[key].parent, key.rpartition("/")[2], how(read_elem(file[key])))


def test_the_contract_has_every_option_and_file():
    request = SERVICE.run.input_type.fields_by_name
    assert set(request) == {"settings", *FIT_FILES, *FILES}
    assert set(request["settings"].message_type.fields_by_name) == set(DownstreamSettings.model_fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tfs", "absent.txt"], "absent.txt does not exist"),
        (["--gene-sets", "truth/gene_sets.gmt", "--gene-sets", "truth/tfs.txt"], "tfs.txt is not a GMT file"),
        (["--out", "fit"], "Give each step its own --out"),
    ],
)
def test_bad_input_gets_one_message_and_no_files(fateflow, planted, tmp_path, arguments, message):
    done = fateflow("downstream", "fit", "--out", tmp_path / "out", *arguments, expect=2, cwd=planted.folder)
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_a_fit_of_the_first_format_is_analysed_whole(analyse):
    job = analyse()
    cells = anndata.read_h5ad(job.folder / "analysis.h5ad")
    np.testing.assert_allclose(cells.obsm["fate_probabilities"].sum(1), 1, rtol=1e-5)
    assert {"X_umap", "velocity_umap", "module_0_velocity_umap"} <= set(cells.obsm)
    assert not job.warnings


def test_a_large_fit_of_the_first_format_keeps_its_clock_in_the_sketch(analyse, monkeypatch):
    whole = pd.read_csv(analyse().folder / "cells.csv").filter(like="normalised")
    monkeypatch.setattr(_analysis, "MOST_CELLS_IN_A_GRAPH", 50)
    monkeypatch.setattr(cell_sample, "SAMPLE_CELLS", 40)
    monkeypatch.setattr(cell_sample, "LEAST_OF_A_STRETCH", 1)
    out = analyse().folder
    assert anndata.read_h5ad(out / "analysis.h5ad").uns["downstream"]["sketch_cells"] <= 40
    np.testing.assert_allclose(pd.read_csv(out / "cells.csv").filter(like="normalised"), whole, atol=1e-3)


@pytest.mark.parametrize(
    ("key", "how", "message"),
    [
        ("obs", lambda obs: obs[::-1], "are not of one fit"),
        ("obs", lambda obs: obs.assign(time=obs["time"].to_numpy()[::-1]), "are not of one fit"),
        ("var", lambda var: var.rename(index=str.lower), "are not of one fit"),
        ("uns/fit/time_origin", lambda origin: origin + 3, "are not of one fit"),
        ("obs", lambda obs: obs.drop(columns="time_sd"), "has no obs/time_sd"),
        ("obs", lambda obs: obs.assign(time=obs["time"].shift()), "have lost their time"),
        ("obs", lambda obs: obs.assign(lineage="Beta"), "have lost their time or their lineage"),
        ("obs", lambda obs: obs[1:], "cannot be read"),
        ("layers/Ms", lambda layer: layer * np.nan, "the layer 'Ms' is not as the fit wrote it"),
        ("layers/Ms", lambda layer: layer[:, 1:], "cannot be read"),
        ("obsp/distances/indices", lambda indices: indices + 10**6, "cannot be read"),
        ("layers/spliced/indices", lambda indices: indices + 10**6, "cannot be read"),
    ],
)
@pytest.mark.filterwarnings("ignore:Element .* without encoding")
def test_a_damaged_or_edited_fit_is_refused(analyse, fit, key, how, message):
    change(fit, key, how)
    with pytest.raises(InputError, match=message):
        analyse()


@pytest.mark.parametrize("name", FIT_FILES.values())
def test_a_file_that_is_cut_short_is_refused_by_name(analyse, fit, name):
    (fit / name).write_bytes((fit / name).read_bytes()[:9000])
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        analyse()


def test_each_option_that_finds_nothing_to_act_on_says_so(analyse, fit, saved):
    change(fit, "obs", lambda obs: obs.assign(condition="one", age=np.arange(len(obs)) == 0))
    files = {"fasta": saved("genome.fa", ">1\nA\n"), "tfs": saved("tfs.txt", "TP53\n")}
    files |= {"gene_sets.0": saved("small.gmt", "a\tna\tGene1\tGene2\n"), "risk_genes.0": saved("risk.txt", "x")}
    heard = " ".join(
        analyse(files, control="one", cbdir_neighbours=5, graph="mean", plot_genes="Gene1 Nosuch").warnings
    )
    for word in (
        "genome.fa",
        "tfs.txt",
        "small.gmt",
        "risk.txt",
        "--control",
        "--cbdir-neighbours",
        "--draws",
        "Nosuch",
    ):
        assert word in heard


def test_binding_models_need_a_genome_and_an_embedding_must_exist(analyse, saved):
    with pytest.raises(InputError, match="Give --fasta and --gtf too"):
        analyse({"motifs.0": saved("motifs.txt", "")})
    with pytest.raises(InputError, match=r"has no obsm\['X_tsne'\]. Choose from: pca"):
        analyse(basis="tsne")


@pytest.mark.parametrize(("key", "kept"), [("leiden_0.75", "leiden_0.75_input"), ("cell", "cell")])
def test_clusters_under_one_of_our_names_are_kept(analyse, fit, key, kept):
    change(fit, "obs", lambda obs: obs.rename(columns={"clusters": key}))
    change(fit, "uns/fit/cluster_key", lambda _: key)
    out = analyse().folder
    cells = anndata.read_h5ad(out / "analysis.h5ad")
    assert cells.uns["fit"]["cluster_key"] == kept
    for table in (pd.read_csv(out / "cells.csv", index_col=0, dtype=str), cells.obs):
        assert table[kept].str.startswith("stage").all()
        assert table["leiden_0.75"].str.isdigit().all()


def test_a_fit_whose_labels_are_all_blank_is_analysed(analyse, fit):
    change(fit, "obs", lambda obs: obs.assign(clusters=""))
    out = analyse().folder
    assert pd.read_csv(out / "modules.csv")["peak_cluster"].isna().all()
    assert pd.read_csv(out / "transitions.csv").empty
    assert len(pd.read_csv(out / "macrostates.csv")) > 0


def view_of(**parts):
    obs = pd.DataFrame({"clusters": list("abcd")}, list("1234"))
    return FitView(anndata.AnnData(obs=obs, uns={"fit": {"cluster_key": "clusters"}}, **parts))


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("a->b", "ab"),
        ("a -> b → c", "ab bc"),
        ("a -> b, c", "ab ac"),
        ("a -> b, c -> d", "ab cd"),
        ("a, b -> c", "ac bc"),
    ],
)
def test_transitions_may_be_chains_forks_and_lists(text, pairs):
    assert find_steps([text], list("abcd"), "--transitions", "fit") == list(map(tuple, pairs.split()))


@pytest.mark.parametrize(("text", "message"), [("a", "has no arrow"), ("a -> x", "no cluster 'x'")])
def test_a_wrong_transition_is_named(text, message):
    with pytest.raises(InputError, match=message):
        find_steps([text], list("abcd"), "--transitions", "fit")


@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_matrix,
        lambda points: points.astype(int),
        lambda points: pd.DataFrame(points, list("1234")),
        lambda points: pd.DataFrame(points, list("1234")).reset_index().set_axis(list("1234")),
    ],
)
def test_components_and_embeddings_in_any_form_are_read_as_arrays(form):
    points = np.arange(12.0).reshape(4, 3)
    view = view_of(obsm={"X_pca": form(points), "umap": form(points)})
    np.testing.assert_array_equal(view.components, points)
    np.testing.assert_array_equal(view.embedding("umap"), points[:, :2])
    assert not view.lacks_umap("umap")


def test_the_control_is_found_by_its_name_and_cells_are_refused_as_replicates():
    obs, heard = pd.DataFrame({"condition": ["KO", "WT"] * 10 + ["", "NA"], "cell": range(22)}), []

    def conditions(**options):
        return list(read_design(obs, DownstreamSettings(**options), "x", heard.append).conditions.categories)

    assert conditions() == ["WT", "KO"]
    assert heard[0].startswith("2 cells have no condition")
    assert conditions(control="KO") == ["KO", "WT"]
    with pytest.raises(InputError, match="Cells are not replicates"):
        conditions(replicate_key="cell")
    with pytest.raises(InputError, match=r"has no 'ko'\. Choose from: KO, WT"):
        conditions(control="ko")
