"""Learn what batches and other nuisance columns do to each gene, without taking the process with them.

Batches differ by an effect of their own, and by the states of their cells. What varies within batches is state, so
along those components only cells in the same state are compared. The rest of the difference may still be the process,
as when each day is a batch. A process spreads the cells of one batch along the direction in which it parts the
batches, since cells do not keep step. A batch effect only moves them. Directions that spread count as state too.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse, special

from credtime.arrays import Array
from credtime.numerics.pca import Spectrum
from credtime.numerics.whitening import column_whitening, orthonormal
from credtime.prepare.nuisance.cycle import without_ring
from credtime.prepare.nuisance.paths import bend, has_curve, has_path
from credtime.prepare.weighted import Weighted

_STATES = 40
_CELLS_IN_A_STATE = 25
_ROUNDS = 20
_RANGES = (0.125, 0.25, 0.5, 0.75, 0.875)  # quantiles
_UNBENDS = 0.15  # a loss of `bend`
_BLUR = 0.003  # of a batch effect's variance shows within batches, since it is not the same in every cell
_STILL, _PLAIN = 1.08, 4  # variance within and between batches, in units of the genes' own noise
_SURELY_TIME = 1.5  # times the spread of chance; real batch effects reach 1.4
_ALIKE = 0.1  # the variance between batches over that within, along each of the large shared components
_BROAD = 0.12  # the median gene's share of variance between batches, over the mean
_ENRICHED = 3  # times its size in a random direction, a batch effect may be as large along a component


@dataclass(frozen=True)
class Effects:
    """Variances are in units of the first component that noise would give."""

    by_column: Array  # columns × weighted genes, or × coordinates
    removed: float
    kept: float  # the variance between batches that is left in, as a difference of state


def learn_effects(weighted: Weighted, design: Array, seed: int, *, asked: bool) -> Effects:
    """The effects of a centred design. Where the user ``asked`` for it, doubt is settled in favour of removing."""
    is_label, weight = _labels(design), weighted.cell_weights[:, None]
    to_unit = column_whitening(design * weight).astype(np.float32)
    contrasts = design @ to_unit
    differences = weighted.along(contrasts * weight) / len(design)
    within = weighted.covariance - differences.T @ differences
    shared = Spectrum.of(within, len(design) - contrasts.shape[1], seed)

    is_broad = _is_broad(differences, within, len(design))

    axes, free = shared.axes, True  # whether the shift along the axes may be of any size
    if is_label.any():
        between = np.linalg.lstsq(to_unit, to_unit @ differences * is_label[:, None])[0].astype(np.float32)
        spreading, most = _spreading(between, within, shared, len(design))
        may_be_copies = most < _SURELY_TIME and (is_broad or asked)
        free = may_be_copies and _are_copies(weighted.scores(axes), contrasts, differences, shared, asked)
        axes = axes if free else np.hstack([axes, spreading])
    points = weighted.scores(axes)
    outside = differences - differences @ axes @ axes.T
    marks = np.hstack([design[:, is_label], _ranges(points, design[:, ~is_label])])
    inside = _effect_in_one_state(points, contrasts, _groups(marks, seed))
    if not free:
        inside = _held_to(outside, inside)
    effect = outside + inside @ axes.T
    # Sharply separate stages do not spread, so there must be something else to follow.
    if is_label.all() and not (is_broad and (asked or points.size)) and not has_path(without_ring(points)):
        effect[:] = 0
    removed, kept = (float(np.square(part).sum() / shared.noise) for part in (effect, differences - effect))
    return Effects((to_unit @ effect).astype(np.float32), removed, kept)


def effects_on_points(points: Array, design: Array, seed: int, *, asked: bool) -> Effects:
    """As `learn_effects`, for coordinates. Turned at random, uncorrelated axes share their structure as genes do."""
    turn = np.linalg.qr(np.random.default_rng(seed).standard_normal((points.shape[1],) * 2))[0]
    weighted = Weighted.of(((points - points.mean(axis=0)) @ turn).astype(np.float32))
    found = learn_effects(weighted, design, seed, asked=asked)
    return replace(found, by_column=found.by_column / weighted.gene_weights @ turn.T)


def describe_effects(effects: Effects, formula: str, *, asked: bool) -> str:
    """A note for the user."""
    share = effects.removed / (effects.removed + effects.kept + 1e-30)
    opening = f"adjust={formula!r}" if asked else f"Batches were found, so adjust={formula!r} is used"
    result = f"{share:.0%} of what it explains is removed."
    if share < 0.9:
        result += " The rest is left in, since it follows differences between the cells of one batch."
    return f"{opening}: {result}" + ("" if asked else " Set adjust='' to turn this off.")


def _labels(design: Array) -> Array:
    """Which columns take just two values."""
    low, high = design.min(axis=0), design.max(axis=0)
    return (np.minimum(design - low, high - design) <= 1e-4 * (high - low)).all(axis=0)


def _groups(labels: Array, seed: int) -> Array:
    """A code for each combination of labels."""
    tags = np.random.default_rng(seed).integers(2**50, size=labels.shape[1])
    return np.unique((labels > labels.min(axis=0)) @ tags, return_inverse=True)[1]


def _is_broad(differences: Array, within: Array, n_cells: int) -> bool:
    """Whether the typical gene differs between the batches. A process moves a minority of the genes."""
    chi_squared = n_cells * np.square(differences).sum(axis=0) / (np.diag(within) + 1e-30)
    freedom = len(differences)
    return bool(np.median(chi_squared) - special.chdtri(freedom, 0.5) > _BROAD * (chi_squared.mean() - freedom))


def _ranges(points: Array, measurements: Array) -> Array:
    """Marks for the parts of a measurement's range, where regressing on it would take the curve apart.

    Such a measurement follows the process, so each part of its range gets its own mix of states, as a batch does.
    """
    if measurements.size and points.size:
        fitted = measurements @ np.linalg.lstsq(measurements, points)[0]
        if bend(points - fitted) < bend(points) - _UNBENDS:
            leading = fitted[:, fitted.var(axis=0).argmax()]
            return leading[:, None] > np.quantile(leading, _RANGES)
    return np.zeros((len(points), 0), bool)


def _are_copies(points: Array, contrasts: Array, differences: Array, shared: Spectrum, asked: bool) -> bool:
    """Whether each batch holds the same structure, so that they cannot be steps along it."""
    along = differences @ shared.axes
    if not along.size:
        return False
    large = shared.variance > shared.variance[0] / 3
    alike = (np.square(along).sum(axis=0) < _ALIKE * shared.variance)[large].all()
    centred = points - contrasts @ along
    if alike and np.linalg.norm(differences, 2) ** 2 < shared.variance[0]:
        return has_path(centred)
    return asked and has_curve(without_ring(centred))


def _spreading(differences: Array, within: Array, shared: Spectrum, n_cells: int) -> tuple[Array, float]:
    """Directions outside the shared components that part the batches and spread their cells, and the most spread."""
    directions = orthonormal((differences - differences @ shared.axes @ shared.axes.T).T)
    own_noise = np.maximum(np.diag(within) - np.square(shared.axes) @ shared.variance, 0) + 1e-4 * shared.noise
    between = differences @ directions
    inner = directions.T @ within @ directions - _BLUR * between.T @ between
    spread, turn = linalg.eigh(inner, directions.T * own_noise @ directions)
    by_chance = 1.05 + 2 * np.sqrt(directions.shape[1] / n_cells)
    spreads = spread > by_chance
    if spreads.any():  # these batches differ in time, so a direction is theirs only if it plainly just moves them
        spreads = (spread > _STILL) | (np.square(between @ turn).sum(axis=0) < _PLAIN)
    return orthonormal(directions @ turn[:, spreads]), float(spread.max(initial=0) / by_chance)


def _effect_in_one_state(points: Array, design: Array, group: Array) -> Array:
    """EM for point ~ N(mean[state] + design @ effect, diagonal), where each group has its own mix of states.

    The noise starts wide, so that the batches share states before any could get states of its own.
    """
    n_cells, n_states = len(points), int(np.clip(len(points) // _CELLS_IN_A_STATE, 2, _STATES))
    effect = np.zeros((design.shape[1], points.shape[1]), np.float32)
    if not points.size:
        return effect
    member = sparse.csr_array((np.ones(n_cells, np.float32), (group, np.arange(n_cells))))
    means, log_mix = points[:n_states], np.zeros((member.shape[0], n_states), np.float32)
    variance = np.full(points.shape[1], points.var(axis=0).min() + 1e-12)
    inverse = np.linalg.pinv(design.T @ design)
    for widening in np.linspace(2, 0.5, _ROUNDS, dtype=np.float32).clip(1):
        moved = points - design @ effect
        scaled = means / (variance * widening)
        weights = moved @ scaled.T + (log_mix - np.einsum("ij,ij->i", means, scaled) / 2)[group]
        weights = np.exp(np.maximum(weights - weights.max(axis=1, keepdims=True), -30))
        weights /= weights.sum(axis=1, keepdims=True)
        count = weights.sum(axis=0)
        means = weights.T @ moved / count[:, None]
        variance = np.maximum(moved.var(axis=0) / 100, (np.square(moved).sum(axis=0) - count @ means**2) / n_cells)
        effect = inverse @ (design.T @ (points - weights @ means))
        log_mix = np.log(member @ weights + 5 * count / n_cells)
    return effect


def _held_to(outside: Array, inside: Array) -> Array:
    """Along the components a shift can pass for a change of state, so hold it to the size that it has elsewhere."""
    variance, turn = np.linalg.eigh(outside @ outside.T)
    allowed, inside = _ENRICHED * inside.shape[1] / outside.shape[1] * variance.clip(0), turn.T @ inside
    return turn @ (inside * np.sqrt(np.minimum(allowed / (np.square(inside).sum(axis=1) + 1e-30), 1))[:, None])
