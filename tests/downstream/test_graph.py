"""The graph against scVelo, and the modules against the closed form of the kinetics."""

import numpy as np
import pytest
import scvelo
import torch

from fateflow.flow import graph
from fateflow.flow.space import Space
from fateflow.flow.streams import streamlines
from fateflow.flow.subspace import headings_along, headings_of
from fateflow.model.ensemble import GRID_STEP, MOST_ROWS
from fateflow.model.kinetics import exact
from fateflow.model.kinetics.table import Grid, compiled_table, interpolate
from fateflow.modules.activity import STATES, describe_modules, module_states


@pytest.fixture(scope="module")
def space(fitted):
    space = Space.of(fitted)._replace(links=graph.reachable_cells(fitted.neighbours[0]))  # scVelo knows no outliers.
    assert space.basis.shape[1] < len(fitted.velocity_genes), "too few genes to exercise the subspace"
    return space


def graph_of(space, fields):
    return graph.velocity_graph(space.links, space.places, fields, lambda _: None)


def at_cells(timeline):
    return np.column_stack([timeline.at_cells(column) for column in timeline.table.T])


def scvelo_graph(fitted, velocity):
    data = fitted.adata[:, fitted.velocity_genes].copy()
    data.layers["velocity"] = velocity
    scvelo.tl.velocity_graph(data, n_jobs=1, show_progress_bar=False)
    return data


def assert_same_cosines(ours, data):
    theirs = data.uns["velocity_graph"] + data.uns["velocity_graph_neg"]
    assert ((ours != 0) != (theirs != 0)).nnz == 0
    # The largest differences lie between near twins, whose step is mostly the noise of the draws.
    assert (np.quantile(np.abs((ours - theirs).data), [0.5, 0.99, 1]) < [1e-4, 5e-3, 0.1]).all()


def test_a_single_draw_gives_scvelos_graph(fitted, model, space):
    paths = model.tree.paths[model.lineages[0].long()]
    state = exact.gene_states(model.draws[0].to(torch.float64), model.times[0].double(), paths)
    velocity = (model.draws[0].splicing * state.unspliced - model.draws[0].degradation * state.spliced).numpy()
    velocity = velocity[:, fitted.velocity_genes]
    draw = next(model.velocity_draws(fitted.velocity_genes))
    assert np.abs(at_cells(draw) - velocity).mean() < 0.005 * np.abs(velocity).mean()

    ours, data = graph_of(space, [headings_along(draw, space.basis)]), scvelo_graph(fitted, at_cells(draw))
    assert_same_cosines(ours.cosines, data)
    chances = (data.uns["velocity_graph"] + data.uns["velocity_graph_neg"]).tocsr()
    chances.data = np.exp(10 * chances.data)
    chances = chances.multiply(1 / chances.sum(1)).tocsr()
    assert abs(ours.transitions - chances).sum(1).mean() < 0.005


def test_the_graph_and_the_arrows_of_the_mean_velocity_are_scvelos(fitted, space):
    field = headings_of(fitted.layer_chunks("velocity"), space.basis)
    data = scvelo_graph(fitted, np.concatenate(list(fitted.layer_chunks("velocity"))))
    assert_same_cosines(graph_of(space, [field]).cosines, data)

    data.obsm["X_umap"] = embedding = fitted.components[:, :2]
    scvelo.tl.velocity_embedding(data, basis="umap", autoscale=False, self_transitions=False)
    arrows, theirs = space.arrows(field, embedding), data.obsm["velocity_umap"]
    assert np.abs(arrows - theirs).mean() < 0.005 * np.abs(theirs).mean()
    np.testing.assert_allclose(space.arrows(field._replace(table=-field.table), embedding), -arrows, atol=1e-4)


def test_probabilities_are_averaged_after_the_softmax_in_any_number_of_passes(fitted, model, space, monkeypatch):
    fields = [
        headings_along(draw, space.basis)
        for draw, _ in zip(model.velocity_draws(fitted.velocity_genes), range(5), strict=False)
    ]
    singles = [graph_of(space, [field]) for field in fields]
    monkeypatch.setattr(graph, "BYTES_PER_PASS", 1.5 * sum(part.nbytes for part in fields[0]))
    for averaged, *parts in zip(graph_of(space, fields), *singles, strict=True):
        np.testing.assert_allclose(averaged.data, np.mean([part.data for part in parts], axis=0), atol=1e-5)


def test_cells_at_rest_have_no_arrow(fitted, space):
    rest = headings_of([np.zeros((len(fitted.time), len(space.basis)), "f4")], space.basis)
    assert not graph_of(space, [rest]).cosines.data.any()
    assert not space.arrows(rest, fitted.components[:, :2]).any()


def test_large_data_keep_every_direct_neighbour_within_the_bound(fitted, space, monkeypatch):
    monkeypatch.setattr(graph, "MOST_LINKS", 3 * fitted.neighbours[0].size)
    links = graph.reachable_cells(fitted.neighbours[0])
    assert fitted.neighbours[0].size < links.nnz <= graph.MOST_LINKS < space.links.nnz
    assert np.take_along_axis(links.toarray(), fitted.neighbours[0], 1).all()


def test_no_link_joins_two_lineages_but_a_lone_cell_keeps_its_own():
    rng, group = np.random.default_rng(0), np.r_[np.repeat([0, 1], 30), -1]
    neighbours = (np.arange(61)[:, None] + np.array([rng.permutation(60)[:20] + 1 for _ in group])) % 61
    links = graph.reachable_cells(graph.within_groups(neighbours, group)).toarray()
    assert not links[:60][group[:60, None] != group].any()
    assert links.any(1).all()
    assert np.take_along_axis(links, neighbours, 1)[group[neighbours] == group[:, None]].all()


def test_module_velocities_add_up_to_the_total_and_to_the_fits_layer(fitted, model):
    total = sum(at_cells(course.velocity) for course in model.module_courses())
    state = exact.gene_states(model.mean.to(torch.float64), model.time.double(), model.tree.paths[model.lineage])
    expected = (model.mean.splicing * state.unspliced - model.mean.degradation * state.spliced).numpy()
    assert np.abs(total - expected).mean() < 0.005 * np.abs(expected).mean()  # The error of the grid of times.
    grid = Grid.covering(float(model.time.max()), GRID_STEP, MOST_ROWS)
    u, s = interpolate(compiled_table(model.mean, model.tree.paths, grid), grid, model.time, model.lineage)
    np.testing.assert_allclose(total, model.mean.splicing * u - model.mean.degradation * s, atol=1e-4)
    layer = fitted.adata.layers["velocity"]  # A mean over draws, so a little smoother.
    assert np.corrcoef(total.ravel(), layer.ravel())[0, 1] > 0.97


def test_activation_and_marker_scores_match_the_closed_form(model):
    spliced = exact.module_states(model.mean.to(torch.float64), model.time.double()).spliced
    spliced = (spliced * model.tree.paths[model.lineage][:, :, None]).numpy()
    modules = describe_modules(model)
    np.testing.assert_allclose(modules.normalised, spliced.sum(2) / model.mean.signature.sum(1).numpy(), atol=0.002)
    np.testing.assert_allclose(modules.scores, spliced.sum(0) / spliced.sum((0, 1)), atol=0.002)


@pytest.mark.parametrize(
    ("time", "level", "state"),
    [
        (0, 0.5, "OFF"),
        (2, 0.04, "OFF"),
        (2, 0.5, "Induction"),
        (2, 0.96, "ON"),
        (5, 0.96, "ON"),
        (5, 0.5, "Repression"),
    ],
)
def test_the_first_rule_that_fits_gives_the_state(time, level, state):
    assert STATES[module_states(np.array([time]), np.array([[level]]), np.array([1]), np.array([4])).item()] == state


def test_streamlines_of_a_turning_field_are_its_circles_and_keep_apart():
    places = np.linspace(-0.5, 0.5, 60) + 1j * np.linspace(-0.5, 0.5, 60)[:, None]
    lines = [line - (0.5 + 0.5j) for line in streamlines(1j * places * (abs(places) < 0.45), 20)]
    assert 5 <= len(lines) <= 40
    for line in lines:
        turns = np.angle(line[1:] / line[:-1])
        assert np.ptp(abs(line)) < 0.015
        assert turns.min() > 0
        assert turns.sum() < 2.05 * np.pi
    squares = [set(np.floor(20 * line.real) + 1j * np.floor(20 * line.imag)) for line in lines]
    assert sum(map(len, squares)) == len(set().union(*squares))
