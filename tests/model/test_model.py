"""The Pyro model, and the trainer against it."""

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS
from scipy import special, stats

from benchmarks.controls import beside_resting_types
from fateflow.lineage.layout import Layout
from fateflow.model.coordinates import unpack_genes
from fateflow.model.curvature import information
from fateflow.model.kinetics.exact import gene_states
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.model import VelocityModel
from fateflow.model.places import Places
from fateflow.model.posterior import Draw
from fateflow.model.quadratic import shared_system
from fateflow.model.sites import with_derived_sites
from fateflow.model.train import Trainer
from fateflow.settings.priors import Priors
from fateflow.simulate.counts import simulate_counts

FORKED = ModuleTree([-1, 0, 1, 1])


def small_model(cells=40, genes=8, **priors):
    measured = torch.tensor([torch.nan, 0.004])[:, None, None].expand(2, 2, 1)
    return VelocityModel(
        Priors(**priors), Places(FORKED, 6), torch.arange(cells) % 2, torch.ones(2, 2, genes), measured
    )


def sampled(model, seed):
    with poutine.seed(rng_seed=seed):
        trace = poutine.trace(model).get_trace()
    return {
        name: node["value"] for name, node in trace.nodes.items() if node["type"] == "sample" and name != "too_fast"
    }


def log_joint(model, sites):
    given = {name: value for name, value in sites.items() if name not in ("counts", "time")}
    return poutine.trace(poutine.condition(model, given)).get_trace(sites["counts"]).log_prob_sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_model_draws_negative_binomial_counts_around_the_exact_kinetics(seed):
    model = small_model(cells=400)
    sites = sampled(model, seed)
    draw, module = (
        Draw(with_derived_sites(sites, FORKED), FORKED, torch.empty(0)),
        model.places.module[sites["cell_place"]],
    )
    _, u, s = gene_states(draw.kinetics, sites["time"], FORKED.paths[FORKED.first_lineage[module]])
    captured = torch.stack([sites["intron_capture"] * u, s], dim=1) + sites["detected_ambient"][model.batch]
    captured[:, 0] *= sites["cell_introns"][:, None]
    mean = (sites["cell_detection"][:, None, None] * sites["batch_effect"][model.batch] * captured).double().numpy()
    theta, counts = draw.measurement.dispersion.double().numpy(), sites["counts"].numpy()
    law = stats.nbinom(theta, theta / (theta + mean))
    uniform = law.cdf(counts - 1) + np.random.default_rng(0).uniform(size=counts.shape) * law.pmf(counts)
    assert counts.any()
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 1e-3


def test_every_number_in_the_priors_reaches_the_model():
    sites = sampled(small_model(), 0)
    usual = log_joint(small_model(), sites)
    for name, value in Priors():
        changed = small_model(**{name: 0.02 * value if name == "fastest_rate" else 3 * value})
        assert abs(log_joint(changed, sites) - usual) > 0.005, name


@pytest.fixture(scope="module")
def settled(training_from):
    """A trainer at its optimum, and its posterior before any slack."""
    trainer = Trainer(training_from(simulate_counts(200, 120, seed=4, batches=2, depth=2), [-1, 0, 1, 2, 3, 4]), 0)
    trainer.learn_layout()
    for _ in range(12):
        trainer.move(trainer.look())
    return trainer, trainer.posterior(trainer.look())


def model_at_centre(trainer, posterior, genes):
    """The Pyro model of these genes, which may repeat, and a value for each of its sites."""
    hierarchy, counts, places = trainer.hierarchy, trainer.training.counts, trainer.places
    measured = torch.where(hierarchy.measured, hierarchy.counted, torch.nan)[:, :, None]
    model = VelocityModel(Priors(), places, posterior.batch, hierarchy.ambient_profile[:, :, genes], measured)
    sites = posterior.centre().sites | {"signature": trainer.estimate.sites(trainer.tree)["signature"]}
    sites = {name: site[..., genes] if site.shape[-1:] == (counts.genes,) else site for name, site in sites.items()}
    fine = torch.arange(1000 * len(places))
    along = places.tree.depth[places.module[fine // 1000]] + places.progress_within(fine // 1000, fine % 1000 / 1000)
    on_lineage = places.on_lineage[:, fine // 1000][posterior.lineage]
    nearest = ((along - posterior.cell_loc[0, :, None]).abs() + 100 * (1 - on_lineage)).argmin(1)
    seen = torch.from_numpy(np.stack([counts.unspliced[:].toarray(), counts.spliced[:].toarray()], 1)[:, :, genes])
    sites |= {"cell_introns": posterior.introns, "place_introns": torch.ones(counts.batches, len(places))}
    return model, sites | {"cell_place": nearest // 1000, "cell_offset": nearest % 1000 / 1000, "counts": seen.float()}


def gene_log_density(model, sites, vectors):
    """Pyro's log joint over the genes' vectors. Each level is at its best, which integrates it up to a constant."""
    own, tree = {name: values.exp() for name, values in unpack_genes(vectors).items()}, model.places.tree
    rarity = (model.priors.modules_per_gene * tree.modules / len(tree.main) + 1) / (own["signature"].sum(0) + 1)
    return log_joint(model, sites | own | {"gene_rarity": rarity}) + vectors.sum() + rarity.log().sum()


def test_the_trainer_ends_at_the_mode_of_the_pyro_model_in_genes_timing_and_dispersions(settled):
    trainer, posterior = settled
    model, sites = model_at_centre(trainer, posterior, torch.arange(120))
    names = "count_cv", "rise_and_fall", "batch_effect", "detected_ambient"
    shifts = {name: torch.zeros_like(sites[name], requires_grad=True) for name in names}
    vectors = trainer.estimate.genes.clone().requires_grad_()
    moved = {name: sites[name] * shift.exp() for name, shift in shifts.items()}
    (gene_log_density(model, sites | moved, vectors) + sum(shift.sum() for shift in shifts.values())).backward()
    # A gradient times the posterior's sd is the distance from the mode, in sds.
    assert (vectors.grad[:, None] @ posterior.factors["gene"]).square().mean().sqrt() < 0.25
    for name in ("count_cv", "batch_effect", "detected_ambient"):
        assert (shifts[name].grad * posterior.scale[name]).square().mean().sqrt() < 0.3, name
    given_the_rest = posterior.factors["shared"].double().inverse().square().sum(0).rsqrt()
    sd = trainer.hierarchy.vector.unpack(given_the_rest)["rise_and_fall"]
    assert (shifts["rise_and_fall"].grad * sd).square().mean().sqrt() < 0.7  # Here each cell is pinned to its mean.


def test_beside_a_bystander_the_trainer_ends_at_the_mode_of_the_pyro_model(training_from):
    lineage = simulate_counts(200, 120, seed=4, depth=2)
    data = beside_resting_types(lineage, 1, cells=100, seed=0, ratio_sd=0.6)
    data.obs["sample"] = data.obs["sample"].astype("category")
    own = training_from(lineage, [-1, 0, 1, 2, 3, 4]).layout
    layout = Layout([*own.parents, -1], np.r_[own.module, [6] * 100], np.r_[own.progress, [0.5] * 100], bystanders=(6,))
    trainer = Trainer(training_from(data, layout), 0)
    trainer.learn_layout()
    for _ in range(12):
        trainer.move(around := trainer.look())
    posterior = trainer.posterior(around)
    model, sites = model_at_centre(trainer, posterior, torch.arange(120))
    shift, vectors = torch.zeros(1, 120, requires_grad=True), trainer.estimate.genes.clone().requires_grad_()
    (
        gene_log_density(model, sites | {"own_ratios": sites["own_ratios"] * shift.exp()}, vectors) + shift.sum()
    ).backward()
    assert (vectors.grad[:, None] @ posterior.factors["gene"]).square().mean().sqrt() < 0.25
    sd = (sites["counts"][200:, 0].sum(0) + 1).rsqrt()  # At least, of a log ratio.
    assert (shift.grad * sd).square().mean().sqrt() < 0.25


def test_rounding_never_leaves_the_timing_less_certain_than_its_prior(settled):
    """Deep counts round so far below zero that a gap's log got an sd of 7, and the cells an age of 10^7 hours."""
    trainer, _ = settled
    around, given = trainer.look(), (trainer.places, trainer.hierarchy)
    past = trainer.places.past(trainer.estimate.sites(trainer.tree), slopes=True)
    found = information(trainer.estimate, around.census, past, *given, threads=1)
    for error in np.geomspace(1e-2, 1e3, 30):
        rounded = found._replace(shared=found.shared - error * torch.eye(*found.shared.shape))
        sd = shared_system(trainer.estimate, around.census, rounded, around.genes, *given).factor.norm(dim=1)
        assert trainer.hierarchy.vector.unpack(sd)["switch_gap"].max() < 1.001 * Priors().switch_gap_shape ** -0.5


def test_no_normal_has_a_much_better_elbo_than_the_trainers(settled):
    """Given all else, for four genes. Each is repeated, once for each of a fixed set of draws."""
    (trainer, posterior), genes, draws, size = settled, torch.arange(4), 32, 9
    model, sites = model_at_centre(trainer, posterior, genes.repeat_interleave(draws))
    half = torch.linalg.qr(torch.randn(4, draws // 2, size, generator=torch.Generator().manual_seed(0)))[0]
    noise = torch.cat([half, -half], dim=1) * (draws / 2) ** 0.5  # With exactly the mean 0 and the covariance 1.
    loc = torch.cat([posterior.loc["signature"].T, trainer.estimate.genes[:, -3:]], dim=1)[genes, None]
    shift, log_scale = torch.zeros(4, 1, size, requires_grad=True), torch.zeros(4, 1, size, requires_grad=True)

    def elbo_per_gene(shift, log_scale):
        vectors = loc + (shift + log_scale.exp() * noise) @ posterior.factors["gene"][genes].mT
        return (gene_log_density(model, sites, vectors.flatten(0, 1)) / draws + log_scale.sum()) / len(genes)

    ours = best = float(elbo_per_gene(shift, log_scale).detach())
    for _ in range(20):
        elbo = elbo_per_gene(shift, log_scale)
        best = max(best, float(elbo.detach()))
        with torch.no_grad():
            for part, slope in zip((shift, log_scale), torch.autograd.grad(elbo, (shift, log_scale)), strict=True):
                part += 0.15 * (len(genes) * slope).clamp(-1, 1)
    assert best - ours < 0.05 * size  # nats. Being one sd off in every coordinate costs 0.5 for each.
    assert ours - elbo_per_gene(torch.ones_like(shift), 0 * log_scale) > 0.3 * size


@pytest.mark.slow
def test_the_intervals_of_genes_are_those_of_nuts(settled):
    """Given all else, for twelve genes. NUTS runs in the trainer's whitened coordinates, which only speeds it."""
    (trainer, posterior), genes = settled, torch.arange(12)
    model, sites = model_at_centre(trainer, posterior, genes)
    mode, factor = trainer.estimate.genes[genes], posterior.factors["gene"][genes]

    def vectors(white):
        return mode + (factor @ white[..., None])[..., 0]

    kernel = NUTS(
        potential_fn=lambda z: -gene_log_density(model, sites, vectors(z["white"])),
        step_size=0.25,
        adapt_mass_matrix=False,
        max_tree_depth=3,
    )
    with poutine.seed(rng_seed=0), pyro.validation_enabled(False):
        chain = MCMC(kernel, 400, 15, {"white": torch.zeros_like(mode)}, disable_progbar=True)
        chain.run()
    drawn, sd = vectors(chain.get_samples()["white"])[..., -3:], factor.square().sum(2).sqrt()[:, -3:]
    inside = ((drawn - mode[:, -3:]).abs() < 1.645 * sd).float().mean((0, 1))
    # A weak gene's splicing rate has a skewed posterior, so the normal holds only 0.81 of those draws.
    assert inside.mean() == pytest.approx(0.9, abs=0.07)
    assert inside.min() > 0.77
    np.testing.assert_allclose((drawn.std(0) / sd).median(0)[0], 1, atol=0.15)


def test_the_loss_is_the_pyro_models_likelihood_with_the_places_summed_out(training_from):
    trainer = Trainer(training_from(simulate_counts(30, 40, seed=1), [-1, 0, 1]), 0)
    trainer.learn_layout()
    trainer.leash = trainer.leash._replace(log_prior=0 * trainer.leash.log_prior)
    sites = with_derived_sites({k: v.double() for k, v in trainer.estimate.sites(trainer.tree).items()}, trainer.tree)
    trainer.look()
    draw, counts = Draw(sites, trainer.tree, torch.empty(0)), trainer.training.counts
    capture, ambient, theta = (part.numpy() for part in draw.measurement)
    states = gene_states(draw.kinetics, draw.time_at(trainer.places.module, trainer.places.progress))
    relative, shape = np.exp(np.linspace(-1.5, 1.5, 61)), float(sites["intron_shape"])
    mean = 0.5 * relative[:, None, None, None] * capture * (np.stack(states[1:], axis=1) + ambient)
    seen = np.stack([counts.unspliced[:].toarray(), counts.spliced[:].toarray()], 1)[:, None, None]
    by_layer = stats.nbinom.logpmf(seen, theta, theta / (theta + mean)).sum(4)  # (cells, detections, places, 2)
    introns = relative[:, None] / relative
    chances = stats.gamma.logpdf(introns, shape, scale=1 / shape) + np.log(introns * 0.05)  # The grid's step.
    unspliced = special.logsumexp(by_layer[:, :, None, :, 0] + chances[:, :, None], axis=1)
    at_best_detection = (unspliced + by_layer[..., 1] + 10 * (np.log(relative) - relative + 1)[:, None]).max(1)
    expected = torch.logsumexp(torch.from_numpy(at_best_detection) + sites["place_shares"].log(), 1).sum()
    assert -trainer.losses[0] == pytest.approx(float(expected), rel=3e-3)
