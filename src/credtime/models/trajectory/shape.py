"""The two shapes that are neither a line nor a tree: a loop, and islands with no path between them."""

from collections.abc import Sequence

import numpy as np

from credtime.errors import listing
from credtime.fit import Diagnostics, Finding
from credtime.models.trajectory.islands import WIDE_GAP, Islands
from credtime.models.trajectory.tree import Tree
from credtime.prepare.gene_maps import Ring
from credtime.prepare.nuisance.cycle import PLAIN_HOLE

_ROW = 1.2  # an `Islands.span`: unrelated types give about 1, and three stages from 1.4 to 2
_COMMON_WAY = 0.22  # a `_trunk_progress`: a trunk that is one island gives almost 0
_FEW_CELLS = 0.25


def check_ring(ring: Ring | None, cycle: bool | None, may_loop: bool) -> tuple[bool, list[Finding]]:
    """Whether to fit a loop: where the user has not said, when the cells lie on a ring and follow nothing else."""
    if cycle is not None or ring is None or ring.beside:
        return bool(cycle), []
    genes = f"a cycle of {len(ring.genes):,} genes ({listing(ring.genes[:5])}, ...)"
    if may_loop and ring.depth > PLAIN_HOLE:
        message = f"The cells go round {genes}, so a loop is fitted. cycle=False prevents that."
        return True, [Finding("note", "loop", message)]
    message = f"The cells follow {genes}, and little else. Set cycle=True for the loop, or cycle=False if it is none."
    return False, [Finding("caution", "loop", message)]


def check_islands(islands: Sequence[Islands], trees: Sequence[Tree], vouched: bool) -> Diagnostics:
    """Unrelated types are islands around no common path. Stages are islands too, but they lie in a row.

    ``trees`` is empty for a line, and ``vouched`` says that the user asked for one, named the ends or gave the times
    of collection.
    """
    gap = float(np.median([each.gaps[0] for each in islands]))
    measures = {"emptiest_gap": gap}
    if np.median([each.n_wide for each in islands]) >= 2 and not vouched and not _are_stages(islands, trees):
        message = (
            "No trajectory was found: the cells are separate types, with no path of cells between them. Their order "
            "and fates mean nothing. Fit the cells of one process. If the islands are batches, set adjust=, and if "
            "they are stages, capture_time=."
        )
        return Diagnostics([Finding("unreliable", "no_trajectory", message)], measures, "none")
    message = (
        f"The cells form separate islands: {gap:.0%} of the way between two of them is empty. The path across that gap "
        "is a guess. Remove unrelated cell types, or set adjust= if the islands are batches."
    )
    findings = [Finding("caution", "gap", message)] if gap > WIDE_GAP else []
    return Diagnostics(findings, measures, "tree" if trees else "line")


def _are_stages(islands: Sequence[Islands], trees: Sequence[Tree]) -> bool:
    """A tree needs cells along its trunk: whole islands in a row, or the few cells of early stages."""
    in_a_row = np.median([each.span for each in islands]) > _ROW
    if not trees:
        return bool(in_a_row)
    are_few = np.median([tree.states.prior @ tree.on.all(axis=1) for tree in trees]) < _FEW_CELLS
    return bool(np.median([_trunk_progress(tree) for tree in trees]) > _COMMON_WAY and (in_a_row or are_few))


def _trunk_progress(tree: Tree) -> float:
    """How much of the way to an end the trunk's cells have come, on average."""
    length, cells = tree.lengths(), tree.states.prior * tree.on.all(axis=1)
    return float(np.average(length, weights=cells) / length[tree.tips].mean())
