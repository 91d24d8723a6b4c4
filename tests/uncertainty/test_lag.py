import numpy as np
import pytest
from scipy import sparse

from benchmarks.uncertainty_support import analysis_of, bump, experiment_of, planted_fit, write_planted_fit
from fateflow.core.progress import Quiet
from fateflow.errors import InputError
from fateflow.landscape.analysis import analyse
from fateflow.landscape.lag import cross_correlation, measure_lags, peak_lag, redrawn_lags, summed_lags
from fateflow.landscape.summary import cautions, summarise
from fateflow.landscape.tables import tabulate

TIME = np.linspace(0, 1, 600)[:, None]


def noisy(shape, seed, series=100):
    return shape + np.random.default_rng(seed).normal(0, 0.3, (len(TIME), series))


@pytest.fixture
def with_fit(course, course_file, tmp_path):
    def run(speed=None, direction=None, **options):
        speed = np.ones(course.n_obs) if speed is None else speed
        fit = write_planted_fit(course, speed, tmp_path / "fit", **direction or {})
        return analysis_of(experiment_of(course_file, data_type="droplet", velocity=fit, **options))

    return run


@pytest.mark.parametrize("seed", range(3))
def test_cross_correlation_is_pearson_over_the_overlap(seed):
    first, second = np.random.default_rng(seed).normal(50, 1, (2, 40, 2)).cumsum(axis=1)
    curve = cross_correlation(first - first.mean(axis=0), second - second.mean(axis=0), 10)[:, 1]
    for shift, found in zip(range(-10, 11), curve, strict=True):
        overlap = np.arange(max(0, -shift), min(40, 40 - shift))
        assert found == pytest.approx(np.corrcoef(first[overlap, 1], second[overlap + shift, 1])[0, 1])


@pytest.mark.parametrize(("lead", "verdict"), [(0.1, "velocity_leads"), (-0.1, "uncertainty_leads")])
@pytest.mark.parametrize("steps", [None, 100])
def test_planted_lag_is_recovered_inside_its_interval(lead, verdict, steps):
    speed, nll, rng = noisy(bump(TIME, 0.5 - lead), 1, 40), noisy(bump(TIME, 0.5), 2, 40), np.random.default_rng(0)
    lags, planted = measure_lags(speed, nll, rng, steps), lead / 0.9  # Smoothing takes a tenth off the series.
    assert (lags.verdict == verdict).all()
    assert lags.lag.mean() == pytest.approx(planted, abs=0.01)
    assert np.mean((lags.interval[0] <= planted) & (planted <= lags.interval[1])) >= 0.85
    between, low, high = peak_lag(speed[:, 0], nll[:, 0], TIME[:, 0], rng)
    assert between == pytest.approx(lead, abs=0.06)
    assert low <= lead <= high


@pytest.mark.parametrize(
    ("speed", "nll"),
    [(bump(TIME, 0.5), bump(TIME, 0.5)), (0, bump(TIME, 0.5)), (0, 0), (TIME, TIME), (-TIME, TIME)],
    ids=["together", "speed is noise", "both are noise", "both rise", "opposed"],
)
def test_no_lag_is_claimed_where_none_was_planted(speed, nll):
    lags = measure_lags(noisy(speed, 1), noisy(nll, 2), np.random.default_rng(0), steps=100)
    assert np.mean(lags.verdict != "no_evidence") <= 0.05


def test_terms_that_are_worked_out_on_request_give_the_tables_of_those_that_are_held(with_fit, course, monkeypatch):
    speed = bump(course.obs["true_time"].to_numpy(), 0.35)
    held = tabulate(analysis := with_fit(speed))
    monkeypatch.setattr("fateflow.landscape.analysis.MOST_TERMS_HELD", 0)
    on_request = tabulate(analyse(analysis.experiment, analysis.structure, Quiet()))
    for name in ("genes", "gene_profiles", "gene_lags"):
        assert held[name].equals(on_request[name])


def test_constant_gene_has_no_lag():
    lags = measure_lags(np.full((600, 1), 0.1), noisy(TIME, 0, 1), np.random.default_rng(0), steps=100)
    assert np.isnan(lags.lag[0])
    assert lags.verdict[0] == "no_evidence"


@pytest.mark.parametrize(("peak", "verdict"), [(0.35, "velocity_leads"), (0.65, "uncertainty_leads")])
def test_lag_planted_in_a_fit_is_recovered_from_the_files(with_fit, course, peak, verdict):
    summary = summarise(with_fit(bump(course.obs["true_time"].to_numpy(), peak)))
    (path,), (lag,) = summary["paths"], summary["lags"]
    assert (summary["root"], summary["ordered_by"], path["hill"]) == ("s0", "fit", True)
    assert lag["verdict"] == verdict
    assert lag["lag"] == pytest.approx((0.5 - peak) / 0.9, abs=0.07)
    assert np.sign(lag["peak_lag"]) == np.sign(lag["lag_cells"]) == np.sign(0.5 - peak)
    assert lag["genes"][verdict] >= 12  # 15 genes flare up in the middle.


def test_a_large_fit_gives_its_lag_from_the_cells_that_have_a_velocity(course, course_file, tmp_path):
    fit, path = planted_fit(course, bump(course.obs["true_time"].to_numpy(), 0.35)), tmp_path / "velocity.h5ad"
    fit.var["splicing_rate"], velocity = 1.0, fit.layers.pop("velocity")
    fit.write_h5ad(path)
    without = summarise(analysis_of(experiment_of(course_file, data_type="droplet", velocity=path)))
    assert (without["lags"], len(without["paths"])) == ([], 1)
    assert "left out" in without["skipped"]["lag"]

    fit.layers["velocity_sample"] = sparse.csr_matrix(velocity * (np.arange(500) % 2)[:, None])
    fit.write_h5ad(path)
    analysis = analysis_of(experiment_of(course_file, data_type="droplet", velocity=path))
    np.testing.assert_allclose(analysis.speed[1::2], np.linalg.norm(velocity[1::2], axis=1), rtol=1e-5)
    assert np.isnan(analysis.speed[::2]).all()
    assert summarise(analysis)["lags"][0]["verdict"] == "velocity_leads"


def test_a_lag_that_one_gene_makes_does_not_survive():
    rng = np.random.default_rng(0)
    terms, everywhere = noisy(bump(TIME, 0.5), 1), np.abs(noisy(bump(TIME, 0.4), 2))
    in_one = np.abs(noisy(0 * TIME, 2))
    in_one[:, 0] += 10 * bump(TIME, 0.4)[:, 0]
    for velocity, survives in ((everywhere, True), (in_one, False)):
        speed, nll = np.linalg.norm(velocity, axis=1), terms.sum(axis=1, keepdims=True)
        assert measure_lags(speed[:, None], nll, rng).verdict[0] == "velocity_leads"
        lags = summed_lags(speed, nll, redrawn_lags(velocity, [terms], rng))
        assert (lags.verdict[0] == "velocity_leads") == survives
        assert lags.support[0] == pytest.approx(1 if survives else 1 - 1 / np.e, abs=0.1)  # Where that gene is drawn.


def test_a_lag_on_the_edge_of_evidence_has_one_verdict_for_every_seed(with_fit, course):
    speed = bump(course.obs["true_time"].to_numpy(), 0.48)
    first, second = (summarise(with_fit(speed, seed=seed))["lags"] for seed in (0, 1))
    assert first == second
    assert 0 < first[0]["support"] < 1


def test_no_lag_is_claimed_for_a_steady_speed_or_one_that_follows_uncertainty(with_fit):
    steady = with_fit()
    nll = steady.measures["raw"].values
    for analysis in (steady, with_fit(nll / nll.std())):
        assert summarise(analysis)["lags"][0]["verdict"] == "no_evidence"


@pytest.mark.parametrize("verdict", ["no_evidence", "conflict"])
def test_fit_with_no_direction_gives_uncertainty_but_no_order(with_fit, verdict):
    summary = summarise(with_fit(direction={"verdict": verdict}))
    assert (summary["root"], summary["paths"], summary["lags"], len(summary["edges"])) == (None, [], [], 4)
    assert all(cluster["pseudotime"] is None and cluster["nll_bits"] > 0 for cluster in summary["clusters"])
    assert "no direction" in next(cautions(summary))


def test_root_comes_from_the_user_before_the_fit(with_fit):
    assert summarise(with_fit(root="s4"))["paths"][0]["clusters"] == ["s4", "s3", "s2", "s1", "s0"]
    told = summarise(with_fit(direction={"verdict": "no_evidence", "oriented_by": ["root"], "roots": ["s4"]}))
    assert told["root"] == "s4"
    assert "not on the counts" in next(cautions(told))


def test_root_of_the_fit_carries_over_to_new_clusters(with_fit, course):
    analysis = with_fit(clusters=3, clustering_seeds=1, clustering_runs=5)
    assert np.corrcoef(analysis.measures["raw"].pseudotime, course.obs["true_time"])[0, 1] > 0.9


def test_edges_of_the_fit_are_kept_unless_they_are_to_be_ignored(with_fit, course):
    star = {"from": ["s0"] * 4, "to": ["s1", "s2", "s3", "s4"]}
    kept, ignored = (summarise(with_fit(direction={"transitions": star}, ignore_fit_edges=i)) for i in (False, True))
    assert [(edge["from"], edge["source"], edge["support"]) for edge in kept["edges"]][::3] == [
        ("s0", "fit", 1),
        ("s0", "fit", 0),
    ]
    assert len(ignored["paths"]) == 1
    assert "s1:s2" in next(cautions(ignored))


def test_cells_and_genes_meet_the_fit_by_name(course, course_file, tmp_path):
    speed = course.obs["true_time"].to_numpy() * 100
    fit = write_planted_fit(course[:49:-1, :4:-1].copy(), speed[:49:-1], tmp_path / "fit")
    experiment = experiment_of(course_file, warnings := [], data_type="droplet", velocity=fit)
    assert (list(experiment.cells), list(experiment.genes)) == (list(course.obs_names[50:]), list(course.var_names[5:]))
    np.testing.assert_allclose(experiment.motion.velocity.mean(axis=1), speed[50:], atol=0.3)
    assert warnings == ["50 cells are not in the fit, and are left out."]

    other = course.copy()
    other.obs_names += "-1"
    with pytest.raises(InputError, match=r"only 0 cells of course.h5ad \('c0', 'c1'.* \('c0-1'"):
        experiment_of(course_file, data_type="droplet", velocity=write_planted_fit(other, speed, tmp_path / "other"))
