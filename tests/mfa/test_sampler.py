"""The updates against a joint density that is written out again with SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from credtime.models.mfa import genes, inference, jumps, ridges
from credtime.models.mfa.cells import moments_at
from credtime.models.mfa.features import Features
from credtime.models.mfa.model import SIGN_PRECISION, Anchor, Model, Parameters, loadings_of
from credtime.prepare.standardised import Scaling, standardise
from credtime.runtime.blocks import Blocks

N_GENES = 3
TRUNK = Model(2, True, shape=3.0, rate=2.0, shared=1.5, trunk=0.7, noise=(4.0, 3.0))
MODELS = {
    "trunk": TRUNK,
    "anchored": replace(TRUNK, branches=3, anchor=Anchor(np.array([0.3, -1.0, 0.5]), 2.0, -1.2)),
    "signed": replace(TRUNK, signs=np.array([[1, np.nan, 0], [np.nan] * 3, [np.nan, -1, np.nan]])),
    "published": replace(TRUNK, has_trunk=False),
}
# Two cells may jump between arms 0 and 1 at each sweep.
TORN = jumps.Torn(np.array([0, 2]), np.array([[0, 1], [1, 0]]), np.array([[-0.8, 0.8], [1, -1]]), np.full((2, 2), 0.7))
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def draw_all(model, n_cells, rng, masked=False):
    """Everything from the prior, leaving aside any anchor or signs."""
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
    if model.signs is not None:
        terms.append(np.nan_to_num(stats.norm.logpdf(model.signs, coefficients[:, 1:], SIGN_PRECISION**-0.5)))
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
    same = Scaling(0.5 * (np.arange(y.shape[1]) >= N_GENES)[None], np.ones(y.shape[1]), np.zeros(0))
    values = standardise(Blocks.of(y), None, same)
    return Features(values, np.sum(y**2, axis=0), same if masked else None, False)


def sums_at(model, state, data):
    return inference.add_up(model, data, moments_at(model, state["arm"][:, None], state["position"][:, None]))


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
    sums, squares = sums_at(model, state, data), data.squares
    gram = genes.gram_of(model, sums.seen)
    precision, linear = (x[0] for x in genes.coefficient_conditional(model, at, gram, sums.products))
    spread = np.sum((state["coefficients"][:, -model.branches :] - state["shared"][:, None]) ** 2, axis=1)
    conditionals = {
        "coefficients": lambda x: np.sum(linear * x) - np.einsum("gi,gij,gj", x, precision, x) / 2,
        "precision": gamma(*genes.precision_conditional(model, at, gram, sums, squares)),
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
    other |= {name: state[name] for name in ("y", "seen")}
    heights = [genes.log_density(model, as_parameters(s), sums_at(model, s, data), squares) for s in (other, state)]
    assert heights[0] - heights[1] == pytest.approx(log_joint(model, other) - log_joint(model, state), abs=1e-2)


@every_model
@pytest.mark.parametrize("masked", [False, True])
def test_a_cells_posterior_matches_quadrature(model, masked):
    state = draw_all(model, 6, np.random.default_rng(2), masked)
    cells = inference.conditional(model, as_features(state), loadings_of(model, as_parameters(state)))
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
        _, start, step, weights = (x[cell] for x in cells.on_grid())
        quantiles = np.interp(levels, np.r_[0, np.cumsum(weights)], start + step * np.arange(len(weights) + 1))
        np.testing.assert_allclose(np.interp(quantiles, s, cumulative), levels, atol=0.01)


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
    ridge = ridges.Ridge.of(model, as_parameters(state), cells)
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
    density = normal(*ridges.slide_conditional(model, as_parameters(state), cells))
    assert density(shift) - density(0 * shift) == pytest.approx(
        log_joint(model, state | moved) - log_joint(model, state)
    )


@every_model
def test_variational_steps_are_the_means_of_gibbs_steps(model):
    """The coefficients are the first update, so their draws and expectations share one conditional."""
    rng = np.random.default_rng(5)
    state = draw_all(model, 25, rng)
    at, data = as_parameters(state), as_features(state)
    sums = sums_at(model, state, data)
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


@pytest.mark.parametrize("name", ["trunk", "published"])
def test_jumps_keep_a_cells_posterior_with_the_coefficients_integrated_out(name):
    model, rng, n = MODELS[name], np.random.default_rng(8), 20_000
    state = draw_all(model, 5, rng, masked=True)
    at, data = as_parameters(state), as_features(state)

    def given(arm, position):
        """Each chain's parameters and sums, with the first cell at its own place."""
        arms, positions = (np.tile(state[key][:, None], len(arm)) for key in ("arm", "position"))
        arms[0], positions[0] = arm, position
        many = Parameters(*(np.repeat(x, len(arm), axis=0) for x in at))
        return many, inference.add_up(model, data, moments_at(model, arms, positions))

    s = np.tile(np.linspace(-5, 5, 400), 2)
    arm = np.repeat([0, 1], 400)
    many, sums = given(arm, s)
    precision, linear = genes.coefficient_conditional(model, many, genes.gram_of(model, sums.seen), sums.products)
    evidence = (
        np.sum(linear * np.linalg.solve(precision, linear[..., None])[..., 0], axis=2) - np.linalg.slogdet(precision)[1]
    )
    prior = np.where(arm == 0, s < 0, state["shares"][0] * (s > 0)) if model.has_trunk else state["shares"][arm]
    chance = np.exp(evidence.sum(axis=1) / 2) * prior * stats.norm.pdf(s, state["offset"])
    drawn = rng.choice(800, n, p=chance / chance.sum())
    observed, torn = data.of_cells(np.array([0])).dense(), jumps.Torn(*(x[:1] for x in TORN))
    arms, positions = jumps.jump(
        model, *given(arm[drawn], s[drawn]), torn, observed, (arm[None, drawn], s[None, drawn]), rng
    )
    assert np.mean(arms != arm[drawn]) > 0.01
    assert np.mean(arms) == pytest.approx(np.average(arm, weights=chance), abs=0.012)
    assert np.mean(positions) == pytest.approx(np.average(s, weights=chance), abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "masked"), [("trunk", False), ("trunk", True), ("published", False), ("signed", False)]
)
def test_a_sweep_keeps_the_joint_distribution(name, masked):
    """A check of the whole sweep that needs no mixing.

    A chain started at the truth ends at another draw from the prior.
    """
    model, rng, n_cells = MODELS[name], np.random.default_rng(6), 8
    levels = []
    for _ in range(300):
        state = draw_all(model, n_cells, rng, masked)
        at, data = as_parameters(state), as_features(state)
        if model.signs is not None:  # a stated sign acts as a noisy reading of the slope
            readings = rng.normal(state["coefficients"][:, model.slopes], SIGN_PRECISION**-0.5)
            model = replace(model, signs=np.where(np.isnan(model.signs), np.nan, readings))
        for _ in range(5):
            before = at
            found = inference.sweep(model, data, at, rng, TORN)
            time, at = found.time, found.after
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
            found = inference.sweep(model, data, at, rng, TORN)
            time, at = found.time, found.after
        truth = np.abs(np.diff(state["position"][:2])), state["precision"][0], state["coefficients"][0, 0]
        drawn = np.abs(time[1] - time[0]), at.precision[:, 0], at.coefficients[:, 0, 0]
        ranks.append([np.sum(draws < true) for draws, true in zip(drawn, truth, strict=True)])
    fifths = [np.bincount(column // 4, minlength=5) for column in np.array(ranks).T]
    assert stats.chisquare(fifths, axis=1).pvalue.min() > 1e-3
