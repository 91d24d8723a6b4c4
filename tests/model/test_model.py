import numpy as np
import pytest
import torch
from pyro import poutine
from scipy import stats

from fateflow.model.blocks import deal
from fateflow.model.coordinates import cell_sites, shared_sites, time_coordinate
from fateflow.model.guide import LogJoint
from fateflow.model.train import Trainer
from fateflow.settings.priors import Priors


def traced(training, block_cells=1000):
    deck = deal(training.counts, block_cells, np.random.default_rng(0), training.device)
    model, block = Trainer(training, deck, 0, 0.01).model, deck.blocks[0]
    sites = next(training.start.draws()).sites
    sites |= {name: sites[name][block.cells] for name in ("cell_time", "cell_detection")}
    arguments = block, training.start.lineage[block.cells]
    trace = poutine.trace(poutine.condition(model, sites)).get_trace(*arguments)
    trace.compute_log_prob()
    return model, arguments, sites, trace


def test_every_prior_is_the_published_one(training_of):
    training = training_of()
    _, _, sites, trace = traced(training)
    x, modules = {name: value.double().numpy() for name, value in sites.items()}, 4

    def ga(shape, rate):
        return stats.gamma(shape, scale=1 / rate)

    def gs(mean, sd):
        return ga(mean**2 / sd**2, mean / sd**2)

    profile = training.counts.empty_droplet[1]
    counted, level = profile.mean(1, keepdims=True), x["ambient_level"]
    ambient_mean = np.stack([level[0] + 0 * profile, level[1] * profile / counted])
    level_rate = np.stack([np.full((2, 1), 100), 10 * x["batch_detection"][1] / counted])
    expected = {
        "splicing_likeness": ga(20, 4),
        "splicing_rate": ga(10, 10),
        "splicing": ga(x["splicing_likeness"], x["splicing_likeness"] / x["splicing_rate"]),
        "degradation_likeness": ga(20, 4),
        "degradation_rate": ga(10, 10),
        "degradation": ga(x["degradation_likeness"], x["degradation_likeness"] / x["degradation_rate"]),
        "gene_level": ga(1, 1),
        "signature": ga(3 / modules, 1 / x["gene_level"]),
        "switch_speed": gs(2, 0.33),
        "switch_speed_sd": gs(0.33, 0.1),
        "module_speed": gs(x["switch_speed"], x["switch_speed_sd"]),
        "rise_and_fall": gs(x["module_speed"], 0.05 * x["module_speed"]),
        "time_scale": gs(50, 50),
        "time_centre": ga(1, 2),
        "time_spread": ga(1, 4),
        "cell_time": stats.norm(x["time_centre"], x["time_spread"]),
        "switch_gap": ga(20, 20 * modules),
        "module_duration": ga(1, modules),
        "batch_detection": stats.beta(1, 1),
        "cell_detection": ga(10, 10 / x["batch_detection"][training.counts.batch]),
        "layer_detection": ga(100, 100),
        "gene_detection": ga(200, 200),
        "ambient_evenness": ga(9, 3),
        "ambient_cv": ga(1, x["ambient_evenness"]),
        "ambient_level": ga(np.array([1, 10])[:, None, None], level_rate),
        "ambient": ga(x["ambient_cv"] ** -2, x["ambient_cv"] ** -2 / ambient_mean),
        "count_evenness": ga(6, 3),
        "count_cv": ga(1, x["count_evenness"]),
    }
    assert set(expected) | {"counts", "too_fast"} == set(trace.observation_nodes)
    for name, prior in expected.items():
        assert float(trace.nodes[name]["log_prob_sum"]) == pytest.approx(prior.logpdf(x[name]).sum(), abs=0.02), name


def test_every_number_in_the_priors_reaches_the_model(training_of):
    model, arguments, sites, trace = traced(training_of())
    for name, value in Priors():
        changed = type(model)(
            Priors(**{name: 0.02 * value if name == "fastest_rate" else 1.7 * value}),
            model.cells,
            model.empty_droplet,
            model.likelihood,
        )
        with LogJoint(sites) as joint:
            changed(*arguments)
        assert abs(joint.total() - trace.log_prob_sum()) > 0.02, name


def test_only_a_rate_above_the_ceiling_is_penalised(training_of):
    model, arguments, sites, trace = traced(training_of())
    assert trace.nodes["too_fast"]["log_prob_sum"] == 0
    sites["degradation"][0] = 20 * np.exp(0.3)
    trace = poutine.trace(poutine.condition(model, sites)).get_trace(*arguments)
    trace.compute_log_prob()
    assert float(trace.nodes["too_fast"]["log_prob_sum"]) == pytest.approx(-4.5, rel=1e-4)


def test_our_log_joint_is_pyros_with_a_minibatch_scaled_up(training_of):
    model, arguments, sites, trace = traced(training_of(), block_cells=20)
    with LogJoint(sites) as joint:
        model(*arguments)
    assert trace.nodes["counts"]["scale"] == 4
    assert float(joint.total()) == pytest.approx(float(trace.log_prob_sum()), rel=1e-6)


def test_a_step_has_the_loss_and_the_gradients_of_the_whole_model(training_of):
    training = training_of()
    deck = deal(training.counts, 20, np.random.default_rng(0), training.device)
    trainer, block = Trainer(training, deck, 0, 0.01), deck.blocks[1]
    guide, model = trainer.guide, trainer.model
    actual = guide.begin(model, 1, torch.Generator().manual_seed(5))()

    noise, lineage, model.likelihood.fused = torch.Generator().manual_seed(5), guide.lineage[block.span], False
    parameters = guide.shared, guide.block_views[1]
    normals = [torch.distributions.Normal(loc, log_scale.exp()) for loc, log_scale in parameters]
    shared, cells = (normal.loc + normal.scale * torch.randn(normal.loc.shape, generator=noise) for normal in normals)
    sites, shared_jacobian = shared_sites(guide.unpack(shared))
    own, cell_jacobian = cell_sites(cells, block.batch, lineage, sites, guide.tree)
    joint = poutine.trace(poutine.condition(model, sites | own)).get_trace(block, lineage).log_prob_sum()
    loss = -(joint + normals[0].entropy().sum() + shared_jacobian + 4 * (normals[1].entropy().sum() + cell_jacobian))
    for ours, theirs in zip(actual, (loss.detach(), *torch.autograd.grad(loss, parameters)), strict=True):
        torch.testing.assert_close(ours.float(), theirs.float(), rtol=1e-4, atol=1e-5 * float(theirs.abs().max()))


def test_the_jacobian_of_the_coordinates_is_autograds(training_of):
    start = training_of(cells=12, genes=3).start
    sizes = [loc.numel() for loc in start.loc.values()]

    def to_sites(flat):
        *shared, cells = flat.split([*sizes, 24])
        shared = {name: part.view(loc.shape) for (name, loc), part in zip(start.loc.items(), shared, strict=True)}
        sites, first = shared_sites(shared)
        own, second = cell_sites(cells.view(2, 12), start.batch, start.lineage, sites, start.tree)
        return torch.cat([value.flatten() for value in (sites | own).values()]), first + second

    flat = torch.cat([loc.flatten() for loc in (*start.loc.values(), start.cell_loc)]).double()
    flat += 0.3 * torch.randn(flat.shape, generator=torch.Generator().manual_seed(0))
    jacobian = torch.autograd.functional.jacobian(lambda flat: to_sites(flat)[0], flat)
    assert float(to_sites(flat)[1]) == pytest.approx(float(jacobian.slogdet().logabsdet), rel=1e-9)


def test_a_time_maps_back_to_its_coordinate(training_of):
    start = training_of().start
    sites, place = next(start.draws()).sites, torch.linspace(-1, 6, len(start.batch))
    time = cell_sites(torch.stack([place, place]), start.batch, start.lineage, sites, start.tree)[0]["cell_time"]
    torch.testing.assert_close(time_coordinate(time, start.lineage, sites["switch_gap"], start.tree), place)
