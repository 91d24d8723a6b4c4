"""What the user knows directs the lineage, and is checked against the counts."""

import numpy as np
import pytest

import fateflow as ff
from benchmarks import trees
from benchmarks.controls import without_lag
from fateflow.core.dataset import checked_dataset
from fateflow.core.labels import find_steps
from fateflow.core.progress import Quiet
from fateflow.lineage.problem import FitProblem
from fateflow.lineage.verdict import judge
from fateflow.settings.fit import FitSettings


def steps_of(direction):
    return set(direction["transitions"][["from", "to"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("texts", "steps"),
    [
        (["A -> B -> C, D"], "AB BC BD"),
        (["A->B", "B \N{RIGHTWARDS ARROW} C"], "AB BC"),
        (["A -> B; C -> D;"], "AB CD"),
        (["A -> B, C -> D"], "AB CD"),
        (["A, B --> C"], "AC BC"),
    ],
)
def test_a_lineage_is_read_as_people_write_it(texts, steps):
    assert find_steps(texts, list("ABCD"), "", "") == [tuple(step) for step in steps.split()]


@pytest.mark.parametrize(
    ("options", "source", "against"),
    [
        ({"root": "cd"}, "root", "the root that was given"),
        ({"time_key": "day"}, "time_key", "the capture times"),
        ({"lineage": "cd -> bc -> ab"}, "lineage", "the lineage that was given"),
    ],
)
def test_a_backwards_hint_is_followed_and_conflicts_only_with_a_lag(direction, line, options, source, against):
    line.obs["day"] = np.repeat(["day 10", "day 9", "day 2"], 130)
    for cells, verdict in ((line, "conflict"), (without_lag(line, 0), "no_evidence")):
        found = direction(cells, **options)
        assert (found["verdict"], found["roots"], found["oriented_by"]) == (verdict, ["cd"], [source])
        assert steps_of(found) == {("cd", "bc"), ("bc", "ab")}
        assert set(found["transitions"]["verdict"]) == set(found["stretches"]["verdict"]) == {verdict}
        assert (f"against {against}" in found["message"]) == (verdict == "conflict")


@pytest.mark.parametrize(
    "options",
    [{"root": "ab"}, {"time_key": "day"}, {"lineage": "ab -> bc -> cd; ab -> be -> ef"}, {"lineage": "bc -> cd"}],
)
def test_a_true_hint_is_no_conflict_even_if_it_tells_only_a_part(direction, options):
    cells = trees.planted(trees.SHAPES["fork"])
    cells.obs["day"] = cells.obs["true_time"] // 1
    found = direction(cells, **options)
    assert (found["verdict"], found["roots"], sorted(found["ends"])) == ("supported", ["ab"], ["cd", "ef"])


@pytest.mark.parametrize(
    ("shape", "lineage"), [("fork", "ab -> cd, ef"), ("two starts", "ab -> de"), ("start in the middle", "ad -> de")]
)
def test_true_steps_that_skip_clusters_change_nothing(found, shape, lineage):
    cells = trees.planted(trees.SHAPES[shape], 3)
    told, unaided = found(cells, lineage=lineage), found(cells)
    assert told.uns["direction"]["verdict"] == "supported"
    assert told.obs["stretch"].equals(unaided.obs["stretch"])
    assert sorted(told.uns["direction"]["ends"]) == sorted(unaided.uns["direction"]["ends"])


def test_a_root_beside_a_start_in_the_middle_is_no_conflict(direction):
    found = direction(trees.planted(trees.SHAPES["start in the middle"], 3), root="ab")
    assert (found["verdict"], sorted(found["ends"])) == ("supported", ["bc", "de"])


@pytest.mark.parametrize(
    ("paths", "roots", "verdict"),
    [
        (["abcde"], ["bc", "ab"], "supported"),
        (["abcde", "abcfg"], ["ab", "bc"], "supported"),
        (["abc", "ade"], ["ab", "ad"], "supported"),
        (["abcde"], ["ab", "cd"], "conflict"),
        (["abc", "ade"], ["ab", "ad", "de"], "conflict"),
    ],
)
def test_roots_that_touch_are_one_start(direction, paths, roots, verdict):
    found = direction(trees.planted(paths), root=roots)
    assert found["verdict"] == verdict
    assert (sorted(found["ends"]) == [path[-2:] for path in paths]) == (verdict == "supported")


@pytest.mark.parametrize(("turned", "verdict"), [(0, "supported"), (3, "supported"), (400, "conflict")])
def test_fitted_times_that_run_backwards_are_a_conflict_only_beyond_chance(line, turned, verdict):
    """The first so many cells are made the whole of the one stretch, and given times that fall."""
    settings, quiet = FitSettings(), Quiet()
    course = FitProblem.checked(checked_dataset(line, "The line", None, quiet), settings, quiet).course()
    stretch, progress = course.places
    if turned:
        stretch[turned:] = -1
    time = -progress if turned else progress
    assert judge(course, line.var_names.to_numpy(str), time)["verdict"] == verdict


@pytest.mark.parametrize("shape", ["three fates", "four fates", "start in the middle"])
def test_capture_times_that_fall_along_every_branch_are_a_conflict(direction, shape):
    cells = trees.planted(trees.SHAPES[shape])
    cells.obs["day"] = -cells.obs["true_time"].round()
    found = direction(cells, time_key="day")
    assert found["verdict"] == "conflict"
    assert "against the capture times" in found["message"]


@pytest.mark.parametrize("shape", ["line", "fork"])
def test_a_late_second_capture_does_not_move_the_start(direction, shape):
    cells = trees.planted(trees.SHAPES[shape])
    time = cells.obs["true_time"]
    cells = cells[(time < 0.15) | (time > 1) | (np.arange(len(time)) % 4 == 0)].copy()
    cells.obs["day"] = (cells.obs["true_time"] > 2.5).astype(int)
    found = direction(cells, time_key="day")
    assert (found["verdict"], found["roots"], found["oriented_by"]) == ("supported", ["ab"], ["time_key"])


def test_one_of_two_starts_as_the_root_keeps_the_other(direction):
    cells = trees.planted(trees.SHAPES["two starts"], 2)
    for roots in ("ab", ["ab", "fg"]):
        found = direction(cells, root=roots)
        assert (found["verdict"], sorted(found["roots"])) == ("supported", ["ab", "fg"])


def test_a_step_between_sisters_is_followed_and_named(direction):
    found = direction(trees.planted(trees.SHAPES["fork"]), lineage="ab -> bc -> cd -> ef")
    assert ("cd", "ef") in steps_of(found) or ("ef", "cd") in steps_of(found)
    assert any("no way for 'cd -> ef'" in caveat for caveat in found["caveats"])


def test_a_given_step_joins_two_lineages(direction):
    cells = trees.planted(trees.SHAPES["two lineages"])
    assert direction(cells)["stretches"]["group"].nunique() == 2
    found = direction(cells, lineage="ab -> bc -> cd -> ef -> fg -> gh")
    assert (found["roots"], found["stretches"]["group"].nunique()) == (["ab"], 1)
    assert ("cd", "ef") in steps_of(found)
    assert any("no way for 'cd -> ef'" in caveat for caveat in found["caveats"])


def test_capture_times_that_order_nothing_get_no_credit(direction, line):
    line.obs["day"] = np.random.default_rng(0).integers(3, size=390)
    found = direction(line, time_key="day")
    assert (found["verdict"], found["oriented_by"]) == ("supported", ["counts"])
    assert any("were not used" in caveat for caveat in found["caveats"])


def test_our_own_clusters_can_be_named_as_the_root(found, line):
    del line.obs["clusters"]
    obs = found(line).obs
    last = obs["true_time"].groupby(obs["clusters"], observed=True).mean().idxmax()
    assert found(line, root=last).uns["direction"]["verdict"] == "conflict"


def test_the_fit_follows_what_the_lineage_was_told(line):
    cells = without_lag(line, 0)
    for root, sign in (("cd", -1), ("ab", 1)):
        ff.tl.lineage(cells, root=root, threads=1)
        ff.tl.velocity(cells, threads=1, max_steps=50)
        assert sign * cells.obs["time"].corr(cells.obs["true_time"], "spearman") > 0.95
    assert not cells.obs.filter(like="_input").columns.size


@pytest.mark.parametrize("root", ["Beta", "Pre-endocrine"])
def test_the_pancreas_rooted_in_late_cells_starts_there_and_is_a_conflict(direction, pancreas, root):
    found = direction(pancreas, root=root)
    assert (found["verdict"], found["roots"]) == ("conflict", [root])


def test_a_root_at_the_exit_of_a_ring_does_not_make_the_ring_a_fate(direction, pancreas):
    found = direction(pancreas, root="Ngn3 low EP")
    assert (found["verdict"], sorted(found["ends"])) == ("supported", ["Alpha", "Beta", "Delta", "Epsilon"])


def test_the_fates_of_the_pancreas_may_be_given_without_the_way_to_them(direction, pancreas):
    found = direction(pancreas, lineage="Ductal -> Alpha, Beta, Delta, Epsilon")
    assert (found["verdict"], found["roots"]) == ("supported", ["Ductal"])
    assert sorted(found["ends"]) == ["Alpha", "Beta", "Delta", "Epsilon"]


def test_the_textbook_lineage_of_the_pancreas_is_supported(direction, pancreas):
    found = direction(
        pancreas, lineage="Ductal -> Ngn3 low EP -> Ngn3 high EP -> Pre-endocrine -> Alpha, Beta, Delta, Epsilon"
    )
    assert (found["verdict"], sorted(found["ends"])) == ("supported", ["Alpha", "Beta", "Delta", "Epsilon"])
