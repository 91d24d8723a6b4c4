"""Every detected Ct value counts, whatever stands for "not detected", and in either export of a Biomark."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.uncertainty_support import experiment_of
from fateflow.errors import InputError
from fateflow.landscape.ct import ct_as_expression


@pytest.fixture
def late(ct_table):
    """NaN where nothing was detected. The gene Late goes on at the last time, at a Ct of 29 to 33."""
    table = ct_table.drop(columns="hours").replace(40.0, np.nan)
    return table.assign(Late=np.r_[np.full(40, np.nan), np.linspace(29, 33, 20).round(2)])


def read(tmp_path, text, warnings=None, **options):
    (tmp_path / "t.csv").write_text(text)
    return experiment_of(tmp_path / "t.csv", warnings, **{"data_type": "ct", "early_marker": "Nanog"} | options)


@pytest.mark.parametrize("code", [999, 99, 45, 40, 35, 33.5, 0, -1, -999, "Undetermined", "n.d."])
def test_any_code_gives_the_same_levels_and_every_detected_value_one_above_zero(late, tmp_path, code):
    found = read(tmp_path, late.to_csv(na_rep=str(code)))
    np.testing.assert_array_equal(found.selection.counts > 0, late.notna())
    np.testing.assert_array_equal(found.selection.counts, read(tmp_path, late.to_csv(na_rep="999")).selection.counts)
    assert found.selection.counts[40, -1] > found.selection.counts[-1, -1]


@pytest.mark.parametrize("codes", [(999, 40), (35, 40), (0, 999), (32, 32)])
def test_plates_may_differ_in_their_codes_and_a_value_may_lie_beyond_one(late, codes):
    ct = pd.concat([late.fillna(code) for code in codes]).to_numpy()
    np.testing.assert_array_equal(ct_as_expression(ct, None, print) > 0, pd.concat([late, late]).notna())


@pytest.mark.parametrize("seed", range(10))
def test_no_shift_and_no_stray_negative_value_erases_anything(seed):
    rng = np.random.default_rng(seed)
    ct = rng.uniform(8, 36, (40, 10)) + rng.uniform(-20, 5)
    ct[0, 0], silent = -10, rng.random(ct.shape) < 0.3
    levels = ct_as_expression(np.where(silent, 999, ct), None, print)
    np.testing.assert_array_equal(levels > 0, ~silent)
    assert (np.diff(levels[~silent][ct[~silent].argsort()]) <= 0).all()


def test_a_stray_late_value_is_the_lowest_level_and_changes_no_other(late, tmp_path):
    table = late.drop(columns="Late").clip(upper=25)
    expected = read(tmp_path, table.to_csv(na_rep="999")).selection.counts
    table.iloc[3, 0], expected[3, 0] = 38.5, 1
    np.testing.assert_array_equal(read(tmp_path, table.to_csv(na_rep="999")).selection.counts, expected)


def test_a_reference_gene_at_zero_is_the_highest_and_no_code(late):
    levels = ct_as_expression(late.fillna(999).assign(Actb=0).to_numpy(), None, print)
    assert (levels[:, 2] == levels.max()).all()


def test_a_limit_of_the_users_says_what_it_erases(late, tmp_path):
    found = read(tmp_path, late.to_csv(na_rep="999"), warnings := [], ct_limit=28)
    assert "Late" not in found.genes
    assert warnings == [f"--ct-limit erases 20 of the {late.count().sum()} detected values."]
    with pytest.raises(InputError, match="--ct-limit goes only with"):
        read(tmp_path, "", ct_limit=28, data_type="plate")


PREAMBLE = [["Chip Run Info", "C:\\run.bml", 1, "96.96 (136x)"], ["Export Type", "Results"], ["Quality", 0.65], [], []]


def heat_map(ct, calls):
    head = [["", "", *(f"A{at + 1:02}" for at in range(ct.shape[1]))], ["", "", *ct]]
    blocks = [[[f"S{at + 1:02}", *row] for at, row in enumerate(each.itertuples())] for each in (ct, ct * 0, calls)]
    return [*head, *blocks[0], [], ["Quality Results"], *head, *blocks[1], [], ["Calls"], *head, *blocks[2]]


def chambers(ct, calls, controls=()):
    rows = [["Experiment Information"] * 6 + ["EvaGreen"] * 4]
    rows += [["Chamber", *["Sample"] * 3, *["EvaGreen"] * 2, *["Ct"] * 3, "Tm"]]
    rows += [["ID", "Name", "Type", "rConc", "Name", "Type", "Value", "Quality", "Call", "In Range"]]
    for (row, at), value in np.ndenumerate(ct):
        sample = [ct.index[row], "NTC" if row in controls else "Unknown", 1]
        rows.append([f"S{row + 1:02}-A{at + 1:02}", *sample, ct.columns[at], "Test", value, 1, calls.iloc[row, at], 80])
    return rows


def text_of(rows, between=","):
    text = "".join(between.join(map(str, row)) + "\r\n" for row in rows)
    return text.replace(".", ",") if between == ";" else text


@pytest.fixture
def chip(late):
    return late.fillna(999), late.notna().map({True: "Pass", False: "Fail"}.get)


@pytest.mark.parametrize("layout", [heat_map, chambers])
@pytest.mark.parametrize(("above", "between"), [(PREAMBLE, ","), (PREAMBLE, ";"), ([], "\t"), (PREAMBLE, "workbook")])
def test_a_biomark_export_reads_as_the_plain_table(chip, tmp_path, layout, above, between):
    ct, calls = chip
    calls.iloc[50, -1] = "Fail"
    rows, warnings = above + layout(ct, calls), []
    if between == "workbook":
        pd.DataFrame(dict(enumerate(row)) for row in rows).to_excel(tmp_path / "t.xlsx", header=False, index=False)
        found = experiment_of(tmp_path / "t.xlsx", warnings, data_type="ct", early_marker="Nanog")
    else:
        found = read(tmp_path, text_of(rows, between), warnings)
    expected = read(tmp_path, ct.mask(calls == "Fail", 999).to_csv())
    np.testing.assert_array_equal(found.selection.counts, expected.selection.counts)
    assert (list(found.cells), list(found.genes)) == (list(ct.index), list(ct))
    assert [text[:12] for text in warnings] == ["1 Ct values "]


def test_controls_on_a_chip_are_no_cells(chip, tmp_path):
    found = read(tmp_path, text_of(PREAMBLE + chambers(*chip, controls=(0, 1))), warnings := [])
    assert list(found.cells) == list(chip[0].index[2:])
    assert "2 samples" in warnings[0]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda chip: text_of(PREAMBLE + chambers(*chip)[:-3]), "417 of its 420 chambers"),
        (lambda chip: text_of(PREAMBLE + chambers(*chip))[:-30], "line 428.*no whole row"),
        (lambda chip: text_of(PREAMBLE + chambers(*chip) + chambers(*chip)[3:]), "S01-A01 again"),
        (lambda chip: text_of(PREAMBLE + heat_map(*chip)) * 2, "several Biomark runs"),
        (lambda chip: text_of(PREAMBLE + chambers(*chip)).replace("Ct", "Intensity"), "holds no Ct values"),
    ],
)
def test_a_cut_or_joined_export_is_refused(chip, tmp_path, write, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, write(chip))
