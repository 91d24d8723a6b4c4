"""What the user gave wrongly is never reported as confirmed."""

import pytest

from benchmarks import trees


@pytest.fixture(scope="module")
def fork():
    return trees.planted(trees.SHAPES["fork"])


@pytest.mark.parametrize("step", ["cd -> ef", "bc -> ef", "bc -> be"])
def test_a_step_into_a_sister_branch_has_no_evidence(direction, fork, step):
    found = direction(fork, lineage=f"ab -> {step}")
    rows = found["transitions"]
    own = rows[rows["from"].isin(step.split(" -> ")) & rows["to"].isin(step.split(" -> "))]
    assert own[["verdict", "z", "count_for"]].to_numpy().tolist() == [["no_evidence", 0, 0]]
    assert f"but not '{step}'" in found["message"]
    assert found["stretches"].set_index("name")["verdict"]["ef"] == "no_evidence"


def test_a_step_between_separate_lineages_has_no_evidence(direction):
    found = direction(trees.planted(trees.SHAPES["two lineages"]), lineage="ab -> bc -> cd -> ef -> fg -> gh")
    verdicts = found["transitions"].set_index("from")["verdict"]
    assert (verdicts["bc"], verdicts["cd"], verdicts["ef"]) == ("supported", "no_evidence", "supported")
    assert "but not 'cd -> ef'" in found["message"]


@pytest.mark.parametrize("shape", trees.CYCLES)
@pytest.mark.parametrize(
    ("lineage", "verdict"), [("cd -> bc -> ab", "conflict"), ("ab -> bc -> cd", "supported"), ("cd -> ab", "supported")]
)
def test_steps_round_a_ring_are_checked_against_the_way_that_it_turns(found, shape, lineage, verdict):
    cells = trees.planted(trees.CYCLES[shape])
    told = found(cells, lineage=lineage)
    assert told.uns["direction"]["verdict"] == verdict
    assert ("run from bc to cd" in told.uns["direction"]["message"]) == (verdict == "conflict")
    assert told.obs["stretch"].equals(found(cells).obs["stretch"])


@pytest.mark.parametrize("options", [{"root": "ab"}, {"lineage": "ab -> bc"}])
def test_backwards_capture_times_conflict_beside_a_true_hint(direction, line, options):
    line.obs["day"] = -(line.obs["true_time"] // 1)
    found = direction(line, time_key="day", **options)
    assert (found["verdict"], found["roots"]) == ("conflict", ["ab"])
    assert found["message"].startswith("The counts run from ab to cd")
    assert found["message"].endswith("against the capture times.")


def test_a_conflict_names_the_part_that_a_second_root_turns_round(direction, fork):
    found = direction(fork, root=["ab", "cd"])
    assert found["verdict"] == "conflict"
    assert " to cd (z" in found["message"]
    assert "from cd" not in found["message"]
