"""Time courses whose captures lie apart, so that only the capture times can order them."""

import numpy as np
import pytest

from benchmarks import cuts, trees
from benchmarks.controls import beside_resting_types
from fateflow.simulate.counts import simulate_counts


def by_day(cells):
    cells.obs["clusters"] = cells.obs["day"].map("day{}".format)
    return cells


@pytest.mark.parametrize(("captures", "seed"), [(3, 0), (3, 2), (4, 0), (4, 1), (6, 0)])
def test_far_captures_are_joined_in_their_order(direction, captures, seed):
    found = direction(by_day(cuts.snapshots(simulate_counts(4000, 300, seed), captures)), time_key="day")
    assert found["verdict"] != "conflict"
    steps = found["transitions"][["from", "to"]].to_numpy().tolist()
    assert steps == [[f"day{day}", f"day{day + 1}"] for day in range(captures - 1)]


@pytest.mark.parametrize("seed", [0, 1])
def test_each_fate_follows_its_own_earlier_capture(direction, seed):
    cells = cuts.snapshots(trees.planted(["abcde", "abcfg"], seed, cells=800, genes=400), 4)
    found = direction(cells, time_key="day")
    steps = set(map(tuple, found["transitions"][["from", "to"]].to_numpy()))
    assert steps == {("ab", "bc"), ("bc", "cd"), ("cd", "de"), ("bc", "cf"), ("cf", "fg")}


def test_a_late_stage_follows_the_nearest_tip_though_a_sister_is_later(direction):
    cells = trees.planted(["abcd", "abefg"], 0, cells=120, genes=300)
    cells = cells[cells.obs["clusters"] != "ef"].copy()
    cells.obs["day"] = cells.obs["true_time"].clip(upper=3.5) // 1
    found = direction(cells, time_key="day")
    assert sorted(found["ends"]) == ["cd", "fg"]
    assert found["caveats"][0].startswith("No cells lie on the way for 'be -> fg'")


def test_a_chord_across_voids_is_no_conflict_but_its_lean_is_told(direction):
    found = direction(by_day(cuts.snapshots(simulate_counts(6000, 400, 1), 3)), time_key="day")
    assert (found["verdict"], found["roots"]) == ("no_evidence", ["day0"])
    assert found["caveats"][1].startswith("The counts lean against what you gave")


@pytest.mark.parametrize("cells", [10, 15])
def test_few_cells_with_no_void_between_them_still_conflict_with_a_wrong_root(direction, cells):
    assert direction(trees.planted(["abcde"], 0, cells=cells, genes=300), root="de")["verdict"] == "conflict"


def test_types_that_are_always_there_or_turn_up_in_small_numbers_are_not_joined(direction):
    cells = beside_resting_types(cuts.snapshots(simulate_counts(6000, 300, 0), 4), 2, cells=40, seed=0)
    kind = cells.obs["clusters"].astype(str)
    cells.obs["day"] = cells.obs["day"].mask(kind == "type0", np.arange(cells.n_obs) % 4).mask(kind == "type1", 3)
    del cells.obs["sample"]
    table = direction(cells, time_key="day")["stretches"]
    assert sorted(table["name"][table["group"] > 0]) == ["type0", "type1"]
