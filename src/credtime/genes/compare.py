"""The regression tests: of change with time, and of a change that differs between conditions."""

from dataclasses import dataclass

import numpy as np

from credtime.arrays import Array
from credtime.genes.axis import Shape, cell_contrasts, shared_curve
from credtime.genes.donors import best_of, constant_within, sample_estimates, sample_means, sample_test
from credtime.genes.regression import Fitted, Regression
from credtime.genes.score import score_columns
from credtime.genes.study import Columns, Study, extended, standardised, with_intercept

_N_CONTRASTS = 4
_LEAST_WITHIN = 0.1  # of the variance of time: with less inside the samples, each sample is one point in time


@dataclass(frozen=True)
class Samples:
    """Numbers from 0 for each cell. A sample is a donor's cells that share their covariates."""

    donor: Array
    sample: Array


def time_test(
    study: Study, regression: Regression, null: Array, fitted: Fitted, shape: Shape, samples: Samples | None
) -> Array:
    """p-values for a change with time, beyond the ``null`` design."""
    time = study.time[regression.cells, regression.fold]
    if samples is None:
        return score_columns(regression, null, fitted, cell_contrasts(time, shape)).pvalues()
    contrasts, sample = cell_contrasts(time, shape, _N_CONTRASTS), _renumbered(samples.donor[regression.cells])
    level, slopes = sample_estimates(regression, null, fitted, contrasts, sample)
    ones = np.ones((sample.max() + 1, 1))
    if _spans_time(contrasts, sample):
        return best_of([sample_test(slope, ones[:, :0], ones) for slope in slopes], contrasts.var(axis=0))
    known = np.hstack([ones, constant_within(null[:, 1:], sample)])
    tests = [sample_test(level, known, column[:, None]) for column in sample_means(contrasts, sample).T]
    return best_of(tests, contrasts.var(axis=0))


def condition_tests(
    study: Study, regression: Regression, shape: Shape, covariates: Array, samples: Samples | None
) -> Columns:
    """``pval`` for a course that depends on the covariates, and ``pval_level`` for a shift of the whole curve."""
    cells = regression.cells
    time, covariates = study.time[cells, regression.fold], standardised(covariates[cells])
    contrasts = cell_contrasts(time, shape, _N_CONTRASTS)
    nuisance = with_intercept(study.nuisance[cells])
    sample = None if samples is None else _renumbered(samples.sample[cells])
    spans_time = sample is None or _spans_time(contrasts, sample)
    one_curve = extended(nuisance, shared_curve(time, study.periodic)) if spans_time else nuisance
    shifted, common = extended(one_curve, covariates), regression.fit(one_curve)
    if samples is None or sample is None:
        products = (covariates[:, :, None] * contrasts[:, None]).reshape(len(time), -1)
        course = score_columns(regression, shifted, regression.fit(shifted, common), products).pvalues()
        level = np.full(len(course), np.nan)
        if shifted.shape[1] > one_curve.shape[1]:
            level = score_columns(regression, one_curve, common, shifted[:, one_curve.shape[1] :]).pvalues()
        return {"pval": course, "pval_level": level}
    levels, _ = sample_estimates(regression, one_curve, common, contrasts[:, :0], sample)
    tested = sample_means(covariates, sample)
    paired = pairing(sample_means(samples.donor[cells, None], sample)[:, 0].round(), tested)
    known = np.hstack([paired, constant_within(nuisance[:, 1:], sample)])
    if spans_time:
        _, slopes = sample_estimates(regression, shifted, regression.fit(shifted, common), contrasts, sample)
        tests = [sample_test(slope, paired, tested) for slope in slopes]
    else:
        times = sample_means(contrasts[:, :2], sample)
        known = np.hstack([known, times])
        tests = [sample_test(levels, np.hstack([known, tested]), tested * column[:, None]) for column in times.T]
    return {
        "pval": best_of(tests, contrasts.var(axis=0)[: len(tests)]),
        "pval_level": sample_test(levels, known, tested),
    }


def pairing(donor: Array, tested: Array) -> Array:
    """Samples × columns: an intercept for each donor where covariates vary inside donors, and otherwise one for all."""
    own = (donor[:, None] == np.unique(donor)).astype(float)
    within = tested - own @ (own.T @ tested / own.sum(axis=0)[:, None])
    return own if np.abs(within).max(initial=0) > 1e-6 else np.ones((len(donor), 1))


def _spans_time(contrasts: Array, sample: Array) -> bool:
    within = contrasts[:, 0] - sample_means(contrasts, sample)[sample, 0]
    return bool(within.var() >= _LEAST_WITHIN * contrasts[:, 0].var())


def _renumbered(codes: Array) -> Array:
    return np.unique(codes, return_inverse=True)[1]
