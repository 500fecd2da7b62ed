"""A fitted trajectory as a whole: each fold's view of the cells, and its track through that view."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from credtime.arrays import Array
from credtime.blocks import Block, Blocks, nonzeros
from credtime.data.coordinates import View, all_points
from credtime.models.trajectory import pooling
from credtime.models.trajectory.track import Track


@dataclass(frozen=True)
class Atlas:
    views: list[View]
    tracks: list[Track]
    closed: bool

    def place(
        self, logged: Blocks, side: Array, design: Array, measured: Array, keys: Array, n_draws: int, blanks: bool
    ) -> dict[str, Array]:
        """One pass that places every cell. ``measured`` are coordinates to append, such as the capture time.

        With ``blanks``, a cell that is zero in every gene is taken to say nothing of its time.
        """
        work = partial(self._place_block, n_draws, blanks)
        result: dict[str, Array] = {}
        blocks = logged.map(work, side, design, measured, keys)
        for start, part in zip(logged.edges, blocks, strict=False):
            for name, values in part.items():
                if name not in result:  # filled in place: joining the parts would double the memory of the draws
                    result[name] = np.empty((len(keys), *values.shape[1:]), values.dtype)
                result[name][start : start + len(values)] = values
        return result

    def _place_block(
        self, n_draws: int, blanks: bool, block: Block, side: Array, design: Array, measured: Array, keys: Array
    ) -> dict[str, Array]:
        points = [np.hstack([part, measured]) for part in all_points(self.views, block, side)]
        tracks = [track.marginal(part.shape[1]) for track, part in zip(self.tracks, points, strict=True)]
        blank = np.diff(nonzeros(block)[0]) == 0 if blanks else np.zeros(len(keys), bool)
        plane = np.zeros((len(keys), 2), np.float32)
        plane[:, : points[0].shape[1]] = points[0][:, :2]
        return pooling.place(tracks, self.closed, n_draws, points, design, blank, keys) | {"plane": plane}

    def to_state(self) -> dict[str, Any]:
        pairs = enumerate(zip(self.views, self.tracks, strict=True))
        return {"closed": self.closed, "folds": {str(i): vars(view) | vars(track) for i, (view, track) in pairs}}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Atlas":
        folds = [state["folds"][str(i)] for i in range(len(state["folds"]))]

        def rebuild(kind: Any) -> list[Any]:
            return [kind(*(np.asarray(fold[field.name]) for field in fields(kind))) for fold in folds]

        return cls(rebuild(View), rebuild(Track), bool(state["closed"]))
