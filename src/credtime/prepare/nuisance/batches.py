"""Learn what batches and other nuisance columns do to each gene, without taking the process with them.

Batches differ by an effect of their own, and by the states of their cells. What varies within batches is state, so the
difference along those components is left in, unless an effect would give it by chance. The rest may still be the
process, as when each day is a batch. A process spreads the cells of one batch along the direction in which it parts the
batches, since cells do not keep step. A batch effect only moves them. Directions that spread count as state too.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from credtime.arrays import Array
from credtime.numerics.groups import group_means, renumbered
from credtime.numerics.neighbours import nearest
from credtime.numerics.pca import Spectrum
from credtime.numerics.whitening import column_whitening, orthonormal
from credtime.prepare.nuisance.paths import FOLLOWS, has_path, knn_r2
from credtime.prepare.weighted import Weighted

_BLUR = 0.003  # of a batch effect's variance shows within batches, since it is not the same in every cell
_STILL, _PLAIN = 1.08, 4  # variance within and between batches, in units of the genes' own noise
_ALIKE = 0.1  # the variance between batches over that within, along each of the large shared components
_ENRICHED = 3  # times its variance in a random direction, a batch effect may have along a component
_STATES, _CELLS_IN_A_STATE, _ROUNDS = 40, 50, 5
_BROAD = 0.12  # the median gene's share of variance between batches, over the mean


@dataclass(frozen=True)
class Effects:
    """Variances are in units of the first component that noise would give."""

    by_column: Array  # columns × weighted genes, or × coordinates
    removed: float
    kept: float  # the variance between batches that is left in, as a difference of state


def learn_effects(weighted: Weighted, design: Array, seed: int, *, asked: bool) -> Effects:
    """The effects of a centred design. Where the user ``asked`` for it, doubt is settled in favour of removing."""
    weight = weighted.cell_weights[:, None]
    to_unit = column_whitening(design * weight).astype(np.float32)
    differences = weighted.along(design @ to_unit * weight) / len(design)
    within = weighted.covariance - differences.T @ differences
    state = Spectrum.of(within, len(design) - len(differences), seed)
    slopes = to_unit @ differences
    points = weighted.scores(state.axes) - design @ (slopes @ state.axes)
    effect = _outside(slopes, state.axes)

    is_label = _labels(design)
    for column in np.flatnonzero(~is_label):
        if knn_r2(design[:, column], points) < FOLLOWS:
            effect[column] = slopes[column]
    if is_label.any():
        between = np.linalg.lstsq(to_unit, slopes * is_label[:, None])[0]
        is_broad = _is_broad(between, within, len(design))
        if (is_broad or asked) and _are_copies(between, state):
            effect[is_label] = slopes[is_label] + _left_within_states(points, design[:, is_label]) @ state.axes.T
        elif (is_broad and (asked or points.size)) or has_path(points):
            spreading = _spreading(between, within, state, len(design))
            alike = _differ_by_chance(between, state.axes, spreading)
            effect[is_label] = _outside(effect[is_label], spreading) + slopes[is_label] @ alike @ alike.T
        else:  # sharply separate stages do not spread, so there must be something else to follow
            effect[is_label] = 0
    on_contrasts = np.linalg.lstsq(to_unit, effect)[0]
    removed, kept = (float(np.square(x).sum() / state.noise) for x in (on_contrasts, differences - on_contrasts))
    return Effects(effect.astype(np.float32), removed, kept)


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


def _is_broad(differences: Array, within: Array, n_cells: int) -> bool:
    """Whether the typical gene differs between the batches. A process moves a minority of the genes."""
    chi_squared = n_cells * np.square(differences).sum(axis=0) / (np.diag(within) + 1e-30)
    freedom = max(np.linalg.matrix_rank(differences), 1)
    return bool(np.median(chi_squared) - special.chdtri(freedom, 0.5) > _BROAD * (chi_squared.mean() - freedom))


def _outside(rows: Array, axes: Array) -> Array:
    return rows - rows @ axes @ axes.T


def _differ_by_chance(between: Array, axes: Array, spreading: Array) -> Array:
    """The axes along which the batches differ no more than their effect does in any other direction."""
    elsewhere = np.square(_outside(_outside(between, axes), spreading)).sum() / len(axes)
    return axes[:, np.square(between @ axes).sum(axis=0) < _ENRICHED * elsewhere]


def _are_copies(between: Array, state: Spectrum) -> bool:
    """Whether the batches hold the same mix of states, so that they cannot be steps along the process."""
    if not state.variance.size:
        return False
    along = np.square(between @ state.axes).sum(axis=0)
    is_large = state.variance > state.variance[0] / 3
    alike = (along < _ALIKE * state.variance)[is_large].all()
    return bool(alike and np.linalg.norm(between, 2) ** 2 < state.variance[0])


def _left_within_states(points: Array, design: Array) -> Array:
    """The shift that remains between like cells once the batches' means agree, as when one has more of a fate."""
    shift = np.zeros((design.shape[1], points.shape[1]), np.float32)
    centres = points[: np.clip(len(points) // _CELLS_IN_A_STATE, 1, _STATES)]
    for _ in range(_ROUNDS):
        moved = points - design @ shift
        state = renumbered(nearest(moved, centres, 1)[:, 0])
        centres, own = group_means(moved, state), design - group_means(design, state)[state]
        shift += np.linalg.lstsq(own.T @ own, own.T @ moved, rcond=1e-4)[0]
    return shift


def _spreading(between: Array, within: Array, state: Spectrum, n_cells: int) -> Array:
    """Directions outside the components of state that part the batches, and also spread their cells."""
    directions = orthonormal(_outside(between, state.axes).T)
    own_noise = np.maximum(np.diag(within) - np.square(state.axes) @ state.variance, 0) + 1e-4 * state.noise
    between = between @ directions
    inner = directions.T @ within @ directions - _BLUR * between.T @ between
    spread, turn = linalg.eigh(inner, directions.T * own_noise @ directions)
    spreads = spread > 1.05 + 2 * np.sqrt(directions.shape[1] / n_cells)
    if spreads.any():  # these batches differ in time, so a direction is theirs only if it plainly just moves them
        spreads = (spread > _STILL) | (np.square(between @ turn).sum(axis=0) < _PLAIN)
    return orthonormal(directions @ turn[:, spreads])
