"""Options and refusals."""

import shutil
from dataclasses import replace

import h5py
import pytest
from fateflow.downstream.inputs.labels import find_transitions, read_design
from scipy import sparse

from fateflow.downstream.command import FILES, FIT_FILES
from fateflow.downstream.service import SERVICE
from fateflow.errors import InputError
from fateflow.settings.downstream import DownstreamSettings


def test_the_contract_has_every_option_and_file():
    request = SERVICE.run.input_type.fields_by_name
    assert set(request) == {"settings", *FIT_FILES, *FILES}
    assert set(request["settings"].message_type.fields_by_name) == set(DownstreamSettings.model_fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tfs", "absent.txt"], "absent.txt does not exist"),
        (["--motifs", "truth/motifs.jaspar"], "Give --fasta and --gtf too"),
        (["--gene-sets", "truth/gene_sets.gmt", "--gene-sets", "truth/tfs.txt"], "truth/tfs.txt is not a GMT file"),
        (["--basis", "tsne"], "has no obsm['X_tsne']. Choose from: pca"),
        (["--out", "fit"], "would replace the fit's own summary.json"),
    ],
)
def test_bad_input_gets_one_message_and_no_files(fateflow, planted, tmp_path, arguments, message):
    done = fateflow("downstream", "fit", "--out", tmp_path / "out", *arguments, expect=2, cwd=planted.folder)
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_the_posterior_of_another_fit_is_refused(fateflow, planted, tmp_path):
    fit = shutil.copytree(planted.folder / "fit", tmp_path / "fit")
    with h5py.File(fit / "posterior.h5", "r+") as file:
        file["cell_loc"][0] = file["cell_loc"][0][::-1]
    assert "are not of one fit" in fateflow("downstream", fit, "--out", tmp_path / "out", expect=2).stderr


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
def test_transitions_may_be_chains_forks_and_lists(fitted, text, pairs):
    lettered = replace(fitted, obs=fitted.obs[:4].assign(clusters=list("abcd")))
    assert find_transitions([text], lettered) == list(map(tuple, pairs.split()))


@pytest.mark.parametrize(("text", "message"), [("stage2", "has no arrow"), ("stage2 -> x", "no cluster 'x'")])
def test_a_wrong_transition_is_named(fitted, text, message):
    with pytest.raises(InputError, match=message):
        find_transitions([text], fitted)


def test_sparse_components_are_read_as_dense_ones(fitted):
    changed = replace(fitted, obsm={"X_pca": sparse.csr_matrix(fitted.obsm["X_pca"])})
    assert (changed.components == fitted.components).all()
    assert (changed.embedding("pca") == fitted.embedding("pca")).all()


def test_the_control_is_found_by_its_name_and_cells_are_refused_as_replicates(fitted):
    renamed = fitted.obs["condition"].cat.rename_categories({"control": "KO", "treated": "WT"})
    other = replace(fitted, obs=fitted.obs.assign(condition=renamed, cell=fitted.obs.index))
    assert list(read_design(other, DownstreamSettings()).conditions.categories) == ["WT", "KO"]
    assert list(read_design(other, DownstreamSettings(control="KO")).conditions.categories) == ["KO", "WT"]
    with pytest.raises(InputError, match="Cells are not replicates"):
        read_design(other, DownstreamSettings(replicate_key="cell"))
    with pytest.raises(InputError, match=r"has no 'ko'\. Choose from: KO, WT"):
        read_design(other, DownstreamSettings(control="ko"))
