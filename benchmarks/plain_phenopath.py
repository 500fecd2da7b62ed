"""How many iterations the R package's PhenoPath needs, for an estimate of its time where it is not installed.

This is the thesis's plain coordinate ascent for one covariate, with the package's priors, start and stopping rule. It
is checked on the package's own example, where R took 153 iterations.
"""

import numpy as np
from scipy import special, stats
from sklearn.decomposition import PCA

NOISE, SHRINKAGE = (2.0, 2.0), (10.0, 1.0)  # the shape and rate of each Gamma prior
TOLERANCE = 1e-7  # on the relative change of the bound


def iterations_needed(values: np.ndarray, covariate: np.ndarray) -> int:
    y, x = (stats.zscore(np.asarray(each, float), ddof=1) for each in (values, covariate))
    (n_cells, n_genes), xy, xx = y.shape, x @ y, x @ x
    z, z_variance = stats.zscore(PCA(1, random_state=0).fit_transform(y)[:, 0], ddof=1), np.full(n_cells, 0.1)
    alpha, beta, alpha_variance, beta_variance = xy / xx, np.zeros(n_genes), 0.1, 0.1
    tau, chi, before = np.ones(n_genes), np.full(n_genes, 10.0), -np.inf
    zy, xzy = z @ y, (x * z) @ y
    for iteration in range(1, 10_000):
        zz, xzz, xxzz = ((z**2 + z_variance) @ x**power for power in range(3))
        slope_variance = 1 / (1 + tau * zz)
        slope = slope_variance * tau * (zy - alpha * (x @ z) - beta * xzz)
        means, variances = (
            np.array([alpha, slope, beta]),
            np.broadcast_arrays(alpha_variance, slope_variance, beta_variance),
        )
        noise_rate = NOISE[1] + _squares(means, variances, [xy, zy, xzy], x, z, z_variance) / 2
        tau = (NOISE[0] + n_cells / 2) / noise_rate
        alpha_variance, beta_variance = 1 / (1 + tau * xx), 1 / (chi + tau * xxzz)
        alpha = alpha_variance * tau * (xy - slope * (x @ z) - beta * (x**2 @ z))
        beta = beta_variance * tau * (xzy - alpha * (x**2 @ z) - slope * xzz)
        shrinkage_rate = SHRINKAGE[1] + (beta**2 + beta_variance) / 2
        chi = (SHRINKAGE[0] + 0.5) / shrinkage_rate
        information = tau @ (slope**2 + slope_variance) + 2 * x * (tau @ (slope * beta))
        z_variance = 1 / (1 + information + x**2 * (tau @ (beta**2 + beta_variance)))
        pull = y @ (tau * [slope, beta]).T - np.outer(x, [slope, beta] @ (tau * alpha))
        z = z_variance * (pull[:, 0] + x * pull[:, 1])
        zy, xzy = np.array([z, x * z]) @ y

        means, variances = np.array([alpha, slope, beta]), np.array([alpha_variance, slope_variance, beta_variance])
        bound = (
            -tau @ _squares(means, variances, [xy, zy, xzy], x, z, z_variance) / 2 - chi @ (beta**2 + beta_variance) / 2
        )
        bound += _gamma_terms(NOISE, n_cells / 2, noise_rate) + _gamma_terms(SHRINKAGE, 0.5, shrinkage_rate)
        bound -= (np.sum(means[:2] ** 2 + variances[:2]) + np.sum(z**2 + z_variance) + y.size * np.log(2 * np.pi)) / 2
        bound += (np.sum(1 + np.log(variances)) + np.sum(1 + np.log(z_variance))) / 2
        if abs(1 - before / bound) < TOLERANCE:
            return iteration
        before = bound
    return iteration


def _squares(
    means: np.ndarray, variances: np.ndarray, products: list, x: np.ndarray, z: np.ndarray, z_variance: np.ndarray
) -> np.ndarray:
    """Each gene's expected sum of squared residuals."""
    design, doubt = np.array([x, z, x * z]), np.array([0 * x, 1 + 0 * x, x])
    gram = design @ design.T + doubt * z_variance @ doubt.T
    return len(x) - 1 + np.sum(means * (gram @ means - 2 * np.array(products)), axis=0) + np.diag(gram) @ variances


def _gamma_terms(prior: tuple[float, float], gained: float, rate: np.ndarray) -> float:
    """A Gamma factor's share of the bound, but for the sum of squares that it weighs."""
    shape = prior[0] + gained
    log_mean = special.digamma(shape) - np.log(rate)
    expected = (
        (shape - 1) * log_mean - prior[1] * shape / rate + prior[0] * np.log(prior[1]) - special.gammaln(prior[0])
    )
    return float(np.sum(expected + stats.gamma.entropy(shape) - np.log(rate)))
