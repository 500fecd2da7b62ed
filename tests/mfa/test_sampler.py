"""The updates against a joint density that is written out again with SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from credtime.blocks import Blocks
from credtime.data.standardised import Scaling, standardise
from credtime.models.mfa import engines, genes, stretch
from credtime.models.mfa.cells import moments_at
from credtime.models.mfa.features import Features
from credtime.models.mfa.model import Anchor, Model, Parameters, loadings_of

N_GENES = 3
TRUNK = Model(2, True, shape=3.0, rate=2.0, shared=1.5, trunk=0.7, noise=(4.0, 3.0))
MODELS = {
    "trunk": TRUNK,
    "anchored": replace(TRUNK, branches=3, anchor=Anchor(np.array([0.3, -1.0, 0.5]), 2.0, -1.2)),
    "published": replace(TRUNK, has_trunk=False),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def draw_all(model, n_cells, rng, masked=False):
    """Everything from the prior, leaving aside any anchor."""
    state = {
        "level": rng.normal(),
        "offset": rng.normal() * model.has_trunk,
        "shares": rng.dirichlet(np.full(model.branches, 1 / model.branches)),
        "tie": rng.gamma(model.shape, 1 / model.rate, N_GENES),
        "precision": rng.gamma(model.noise[0], 1 / model.noise[1], N_GENES),
        "shared": rng.normal(0, model.shared**-0.5, N_GENES),
    }
    intercepts = rng.normal(state["level"], 1, (N_GENES, model.n_intercepts))
    trunk = rng.normal(0, model.trunk**-0.5, (N_GENES, int(model.has_trunk)))
    slopes = rng.normal(state["shared"], state["tie"] ** -0.5, (model.branches, N_GENES)).T
    state["coefficients"] = np.hstack([intercepts, trunk, slopes])
    state["position"] = rng.normal(state["offset"], 1, n_cells)
    lineage = rng.choice(model.branches, n_cells, p=state["shares"])
    state["arm"] = (lineage + 1) * (state["position"] > 0) if model.has_trunk else lineage
    state["seen"] = rng.random((n_cells, N_GENES)) > 0.3 * masked
    state["y"] = rng.normal(fitted(model, state), state["precision"] ** -0.5).astype(np.float32).astype(float)
    return state


def fitted(model, state):
    arm, coefficients = state["arm"], state["coefficients"].T
    return (
        coefficients[0 * arm if model.has_trunk else arm]
        + coefficients[model.n_intercepts + arm] * state["position"][:, None]
    )


def log_likelihood(model, state):
    return np.sum(state["seen"] * stats.norm.logpdf(state["y"], fitted(model, state), state["precision"] ** -0.5))


def log_joint(model, state, *, with_shared=False):
    coefficients, arm = state["coefficients"], state["arm"]
    slopes = coefficients[:, -model.branches :]
    terms = [
        log_likelihood(model, state),
        stats.norm.logpdf([state["level"], state["offset"]]),
        stats.norm.logpdf(state["position"], state["offset"]),
        stats.norm.logpdf(coefficients[:, : model.n_intercepts], state["level"]),
        stats.gamma.logpdf(state["tie"], model.shape, scale=1 / model.rate),
        stats.gamma.logpdf(state["precision"], model.noise[0], scale=1 / model.noise[1]),
        stats.dirichlet.logpdf(state["shares"], np.full(model.branches, 1 / model.branches)),
        np.log(state["shares"][arm[arm > 0] - 1] if model.has_trunk else state["shares"][arm]),
    ]
    if with_shared:
        terms.append(stats.norm.logpdf(slopes.T, state["shared"], state["tie"] ** -0.5))
        terms.append(stats.norm.logpdf(state["shared"], 0, model.shared**-0.5))
    else:
        covariances = np.eye(model.branches) / state["tie"][:, None, None] + 1 / model.shared
        terms += [stats.multivariate_normal.logpdf(k, cov=cov) for k, cov in zip(slopes, covariances, strict=True)]
    if model.has_trunk:
        terms.append(stats.norm.logpdf(coefficients[:, 1], 0, model.trunk**-0.5))
    if model.anchor is not None:
        start = coefficients[:, 0] + coefficients[:, 1] * model.anchor.position
        terms.append(stats.norm.logpdf(model.anchor.profile, start, model.anchor.weight**-0.5))
    return sum(np.sum(term) for term in terms)


def as_parameters(state):
    coefficients = state["coefficients"]
    outer = coefficients[:, :, None] * coefficients[:, None]
    others = (state[name] for name in ("precision", "tie", "level", "offset"))
    return Parameters(*(np.array([x]) for x in (coefficients, outer, *others, np.log(state["shares"]))))


def as_features(state):
    """The data just as it is, with no standardising."""
    masked = not state["seen"].all()
    y = np.hstack([state["y"] * state["seen"], state["seen"]]) if masked else state["y"]
    same = Scaling(np.zeros((1, y.shape[1])), np.ones(y.shape[1]), np.zeros(0))
    return Features(standardise(Blocks.of(y), None, same), np.sum(y**2, axis=0), same if masked else None, False)


def normal(mean, variance):
    return lambda x: np.sum(stats.norm.logpdf(x, mean, np.sqrt(variance)))


def gamma(shape, rate):
    return lambda x: np.sum(stats.gamma.logpdf(x, shape, scale=1 / rate))


@every_model
@pytest.mark.parametrize("masked", [False, True])
def test_each_conditional_changes_as_the_joint_density_does(model, masked):
    """Appendix D.2: p(x | rest) / p(x' | rest) = p(x, rest) / p(x', rest)."""
    rng = np.random.default_rng(1)
    state, other = draw_all(model, 25, rng, masked), draw_all(model, 25, rng)
    at, data = as_parameters(state), as_features(state)
    sums = engines.add_up(model, data, moments_at(model, state["arm"][:, None], state["position"][:, None]))
    gram = genes.gram_of(model, sums.seen)
    precision, linear = (x[0] for x in genes.coefficient_conditional(model, at, gram, sums.products))
    spread = np.sum((state["coefficients"][:, -model.branches :] - state["shared"][:, None]) ** 2, axis=1)
    conditionals = {
        "coefficients": lambda x: np.sum(linear * x) - np.einsum("gi,gij,gj", x, precision, x) / 2,
        "precision": gamma(*genes.precision_conditional(model, at, gram, sums, data.squares[:N_GENES])),
        "shared": normal(*genes.shared_slope_conditional(model, at)),
        "tie": gamma(*genes.tie_conditional(model, spread)),
        "level": normal(*genes.level_conditional(model, at)),
        "shares": stats.dirichlet(genes.share_conditional(model, sums.cells)[0]).logpdf,
    }
    if model.has_trunk:
        conditionals["offset"] = normal(*genes.offset_conditional(sums.cells))
    for name, density in conditionals.items():
        joints = [
            log_joint(model, s, with_shared=name in ("shared", "tie")) for s in (state | {name: other[name]}, state)
        ]
        assert density(other[name]) - density(state[name]) == pytest.approx(joints[0] - joints[1], abs=1e-3), name


@every_model
@pytest.mark.parametrize("masked", [False, True])
def test_a_cells_posterior_matches_quadrature(model, masked):
    state = draw_all(model, 6, np.random.default_rng(2), masked)
    cells = engines.conditional(model, as_features(state), loadings_of(model, as_parameters(state)))
    s, levels = np.linspace(-9, 9, 36_000), np.array([0.025, 0.5, 0.975])
    for cell in range(6):
        density = np.empty((model.n_arms, len(s)))
        for arm in range(model.n_arms):
            means = fitted(model, state | {"arm": np.full(len(s), arm), "position": s})
            terms = stats.norm.logpdf(state["y"][cell], means, state["precision"] ** -0.5) @ state["seen"][cell]
            share = state["shares"][arm - model.has_trunk]
            prior = ((s < 0) if arm == 0 else share * (s > 0)) if model.has_trunk else share
            density[arm] = np.exp(terms) * prior * stats.norm.pdf(s, state["offset"])
        density /= density.sum()
        np.testing.assert_allclose(cells.moments()[cell, 0], [density @ s**2, density @ s, density.sum(1)], atol=1e-4)
        cumulative = np.cumsum(density.sum(axis=0))
        np.testing.assert_allclose(np.interp(cells.quantiles(levels)[1][cell], s, cumulative), levels, atol=0.01)


@every_model
def test_the_ridge_follows_the_joint_density(model):
    rng = np.random.default_rng(3)
    state = draw_all(model, 25, rng)
    cells = moments_at(model, state["arm"][:, None], state["position"][:, None]).sum(axis=0)
    x = rng.normal(0, 0.3, model.n_arms)
    shrink = np.exp(-np.r_[np.zeros(model.n_intercepts), x])
    moved = state | {
        "position": state["position"] * np.exp(x[state["arm"]]),
        "coefficients": state["coefficients"] * shrink,
    }
    jacobian = x[state["arm"]].sum() - N_GENES * x.sum()
    ridge = stretch.Ridge.of(model, as_parameters(state), cells)
    change = ridge.at(x[None])[0] - ridge.at(0 * x[None])[0]
    assert change[0] == pytest.approx(log_joint(model, moved) - log_joint(model, state) + jacobian)


def test_the_slide_follows_the_joint_density():
    model, shift = MODELS["published"], np.array([0.4, -0.7])
    state = draw_all(model, 25, np.random.default_rng(4))
    cells = moments_at(model, state["arm"][:, None], state["position"][:, None]).sum(axis=0)
    intercepts, slopes = np.split(state["coefficients"], 2, axis=1)
    moved = {
        "position": state["position"] + shift[state["arm"]],
        "coefficients": np.hstack([intercepts - slopes * shift, slopes]),
    }
    density = normal(*stretch.slide_conditional(model, as_parameters(state), cells))
    assert density(shift) - density(0 * shift) == pytest.approx(
        log_joint(model, state | moved) - log_joint(model, state)
    )


@every_model
def test_variational_steps_are_the_means_of_gibbs_steps(model):
    """The coefficients are the first update, so their draws and expectations share one conditional."""
    rng = np.random.default_rng(5)
    state = draw_all(model, 25, rng)
    at, data = as_parameters(state), as_features(state)
    sums = engines.add_up(model, data, moments_at(model, state["arm"][:, None], state["position"][:, None]))
    expected = genes.update_genes(model, at, sums, data.squares, None)
    many = Parameters(*(np.repeat(x, 20_000, axis=0) for x in at))
    drawn = genes.update_genes(model, many, sums, data.squares, rng)
    for name in ("coefficients", "squares"):
        draws = getattr(drawn, name)
        assert np.all(np.abs(draws.mean(axis=0) - getattr(expected, name)) < 4.5 * stats.sem(draws, axis=0))
    # A Gamma's rate is linear in what is averaged, and E[1/x] = rate / (shape − 1).
    for name, shape in {"tie": model.shape + model.branches / 2, "precision": model.noise[0] + 12.5}.items():
        np.testing.assert_allclose(
            np.mean(1 / getattr(drawn, name), 0), shape / (shape - 1) / getattr(expected, name)[0], 0.03
        )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "masked"), [("trunk", False), ("trunk", True), ("published", False)])
def test_a_sweep_keeps_the_joint_distribution(name, masked):
    """A check of the whole sweep that needs no mixing.

    A chain started at the truth ends at another draw from the prior.
    """
    model, rng, n_cells = MODELS[name], np.random.default_rng(6), 8
    levels = []
    for _ in range(300):
        state = draw_all(model, n_cells, rng, masked)
        at, data = as_parameters(state), as_features(state)
        for _ in range(5):
            before = at
            _, time, at = engines.sweep(model, data, at, rng)
        slopes = at.coefficients[0, 0, -2:]
        levels.append(
            [
                stats.norm.cdf(time[0, 0]),
                stats.chi2.cdf(np.sum(time**2), n_cells),
                stats.norm.cdf(at.level[0]),
                stats.norm.cdf(at.offset[0]) if model.has_trunk else rng.random(),
                stats.beta.cdf(np.exp(before.log_shares[0, 0]), 0.5, 0.5),
                stats.gamma.cdf(at.tie[0, 0], model.shape, scale=1 / model.rate),
                stats.gamma.cdf(at.precision[0, 0], model.noise[0], scale=1 / model.noise[1]),
                stats.chi2.cdf(np.sum((at.coefficients[0, :, 0] - at.level[0]) ** 2), N_GENES),
                stats.chi2.cdf(np.diff(slopes)[0] ** 2 * at.tie[0, 0] / 2, 1),
                stats.chi2.cdf(np.sum(slopes) ** 2 / (4 / model.shared + 2 / at.tie[0, 0]), 1),
            ]
        )
    assert stats.kstest(levels, "uniform").pvalue.min() > 1e-4  # correct code fails about 1 seed in 1,000


@pytest.mark.slow
def test_the_truth_ranks_uniformly_among_draws():
    """Simulation-based calibration from a start that knows nothing. The statistics ignore the lineages' labels."""
    model, rng, n_chains = MODELS["trunk"], np.random.default_rng(7), 19
    ranks = []
    for _ in range(150):
        state, start = draw_all(model, 4, rng), as_parameters(draw_all(model, 4, rng))
        at, data = Parameters(*(np.repeat(x, n_chains, axis=0) for x in start)), as_features(state)
        for _ in range(25):
            _, time, at = engines.sweep(model, data, at, rng)
        truth = np.abs(np.diff(state["position"][:2])), state["precision"][0], state["coefficients"][0, 0]
        drawn = np.abs(time[1] - time[0]), at.precision[:, 0], at.coefficients[:, 0, 0]
        ranks.append([np.sum(draws < true) for draws, true in zip(drawn, truth, strict=True)])
    fifths = [np.bincount(column // 4, minlength=5) for column in np.array(ranks).T]
    assert stats.chisquare(fifths, axis=1).pvalue.min() > 1e-3
