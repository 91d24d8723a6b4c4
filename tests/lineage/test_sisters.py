from itertools import pairwise

import numpy as np
import pytest

from benchmarks import cuts, trees
from fateflow.lineage.sisters import LEAST_Z, MOST_TURN_BACK
from fateflow.lineage.star import FORK, best_star

X, Y, Z = 7 * np.eye(4)[:3]


def along(pieces, seed):
    rng, way = np.random.default_rng(seed), np.linspace(0, 1, 100)[:, None]
    points = np.concatenate([start + way * (end - start) for start, end in pieces])
    return (points + rng.normal(size=points.shape)).astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
def test_a_star_finds_the_fork_and_each_arms_cells(seed):
    points = along([(-X, 0 * X), (0 * X, Y), (0 * X, Z)], seed)
    star = best_star(points)
    assert star.z > LEAST_Z
    assert abs(star.turn_back) < 0.25
    assert np.linalg.norm(star.corners[FORK] @ points) < 1.2
    shares = star.tips.reshape(2, 3, 100).sum(2) / star.tips.sum(1, keepdims=True)
    assert sorted(shares.argmax(1)) == [1, 2]
    assert shares.max(1).min() > 0.95


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("corners", [(-X, 0 * X, Y, Y + Z), (-X, 0 * X, Y, Z), (-X, 0 * X, X, 2 * X), (X, X, X, X)])
def test_a_bend_a_hook_a_line_and_a_ball_are_no_star(corners, seed):
    assert best_star(along(pairwise(corners), seed)).z < LEAST_Z


def test_a_second_way_in_turns_back():
    assert best_star(along([(Y - 3 * X, 0 * X), (-Y - 3 * X, 0 * X), (0 * X, X)], 0)).turn_back > MOST_TURN_BACK


def ends_of(cells):
    table = cells.uns["direction"]["stretches"].query("is_end")
    return dict(zip(table["stretch"].astype(str), table["name"], strict=True))


@pytest.mark.parametrize(("shape", "seed"), [("late fork", 8000), ("two forks", 7010), ("four fates", 2009)])
def test_sisters_that_have_only_begun_to_part_get_their_own_cells(found, shape, seed):
    cells, true = found(trees.rough(trees.SHAPES[shape], seed)), sorted(path[-2:] for path in trees.SHAPES[shape])
    assert sorted(ends_of(cells).values()) == true
    late = cells.obs[cells.obs["clusters"].isin(true) & (cells.obs["true_time"] % 1 > 0.5)]
    assert (late["stretch"].astype(str).map(ends_of(cells)) == late["clusters"].astype(str)).mean() > 0.85


def test_faint_sisters_that_are_two_samples_may_be_a_batch_effect(found):
    cells = trees.rough(trees.SHAPES["two forks"], 7009)
    names, dealt = cells.obs["clusters"], np.random.default_rng(0).integers(2, size=cells.n_obs)
    cells.obs["sample"] = dealt
    assert len(ends_of(found(cells))) == 3
    cells.obs["sample"] = np.select([names == "cd", names == "ce"], [0, 1], dealt)
    assert len(ends_of(found(cells))) == 2


def test_the_users_embedding_is_not_split_by_what_it_leaves_out(found):
    cells = trees.rough(trees.SHAPES["late fork"], 8000)
    noise = np.random.default_rng(0).normal(0, 0.05, (cells.n_obs, 2))
    cells.obsm["mine"] = noise + np.outer(cells.obs["true_time"], [1, 0])
    assert len(ends_of(found(cells, use_rep="mine"))) == 1


def test_alphas_second_way_in_is_no_end(direction, pancreas):
    cells = cuts.only(cuts.fewer(pancreas, 3000, 1), [*cuts.TRUNK, "Alpha", "Beta"])
    assert sorted(direction(cells)["ends"]) == ["Alpha", "Beta"]
