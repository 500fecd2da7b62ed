"""`mfa` on the engine's contract."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from credtime.arrays import Array
from credtime.engine import contract
from credtime.engine.contract import Fitted, Hints, State, Summary
from credtime.engine.posterior import OnOwnGrid
from credtime.engine.sampling.convergence import check_chains
from credtime.fit import Diagnostics, Placement, affordable_draws
from credtime.models.mfa import inference, selection, summary
from credtime.models.mfa.cells import Conditional, fates_of, log_density_terms
from credtime.models.mfa.features import Features, learn_features, times, with_detections
from credtime.models.mfa.model import Loadings, Model
from credtime.models.mfa.start import BranchGenes, Start
from credtime.models.nuisance import batch_shift
from credtime.models.old_widening import OldWidening
from credtime.numerics.whitening import residuals
from credtime.prepare.cells import Cells
from credtime.prepare.genes import GeneChoice
from credtime.prepare.recipe import Preparation, Prepared
from credtime.prepare.standardised import Scaling, Standardised
from credtime.runtime.blocks import Blocks, dense
from credtime.runtime.machine import require_memory
from credtime.runtime.progress import step

MOST_CELLS_IN_MEMORY = 4_000

_CHAINS = 4
_SECOND_THINNING = 3
_CELL_VISITS = 400_000  # enough to settle the lines, however many cells there are
_PUBLISHED_PRIOR = (0.01, 0.01)
_FIRST_PRIOR = (0.5, 0.05)  # a Cauchy prior on how far slopes differ, whose width is then learned


class Work(NamedTuple):
    """What a fresh fit keeps for its summary."""

    settings: "MFA"
    start: Start
    chosen: selection.Candidate
    data: Features  # of every cell
    rows: Array | slice  # the order of the cells in ``data`` and ``chains``
    chains: inference.Chains | None
    convergence: Diagnostics
    dropout: dict[str, float]


@dataclass(frozen=True)
class FittedMFA(Fitted):
    genes_seen: Array
    model: Model
    loadings: Loadings
    scaling: Scaling
    positive: Scaling | None
    old_widening: OldWidening = field(default_factory=OldWidening)
    old_batches: Array | None = None  # formats 1 and 2 keep the batches' shifts among the loadings
    calibrated: bool = True
    evidence: pd.DataFrame | None = None
    directed: bool = False
    work: Work | None = None

    advice: ClassVar = {"root_inside": "If it is right, use ct.tl.trajectory, whose lineages can bend."}

    @property
    def lineages(self) -> Sequence[str]:  # type: ignore[override]
        return self.model.names

    def posterior(self, cells: Cells) -> Iterator[OnOwnGrid]:
        design, masked = cells.design[:, : len(self.scaling.centre)], self.positive is not None
        block = cells.matrix if self.positive is None else with_detections(self.positive, cells.matrix, design)
        slab, log_shares = self.scaling.slab(block, design), self.loadings.log_shares
        terms = log_density_terms(self.loadings, masked, slab)
        if self.old_batches is not None and self.old_batches.size:
            by_gene = self.old_batches.reshape(self.old_batches.shape[1], -1)
            shifts = times(slab, by_gene[:, :0], by_gene, masked)[1].reshape(-1, 1, *self.old_batches.shape[2:])
            terms[:, :, 1:] -= np.sum(shifts * cells.design[:, None, None, None], axis=-1)
        found = Conditional.of(self.model, terms, log_shares)
        mean, start, step_size, weights = found.on_grid()
        fates = fates_of(self.model, found.weights, log_shares)[:, 0]
        wider = self.old_widening.at(cells.size)
        first, step_size = wider * (start - mean), wider * step_size
        yield OnOwnGrid(mean - self.loadings.offset[0], first, step_size, weights, fates, {"terms": terms})

    def reversed(self) -> Self:
        return self

    def sampled(self, cells: Cells, rng: np.random.Generator) -> Placement | None:
        assert self.work is not None
        if (chains := self.work.chains) is None:
            return None
        terms = inference.read_cells(self.work.data, inference.loadings_on(self.model, self.work.data, chains.mean))
        back = np.argsort(np.arange(len(cells))[self.work.rows])
        draws = chains.time.reshape(len(cells), -1)[back]
        fates = pd.DataFrame(chains.fates[back], columns=self.lineages)
        return Placement.from_draws(draws, _CHAINS, fates=fates, extras={"terms": terms[back]})

    def slots(self, placed: Placement) -> dict[str, Any]:
        return {"tables": {"branches": self.evidence}}

    def summarise(self, prepared: Prepared, placed: Placement, hints: Hints) -> Summary:
        assert self.work is not None
        (settings, start, chosen, data, rows, chains, convergence, dropout), model = self.work, self.model
        with step("Ranking the genes"):
            moments = Conditional.of(model, placed.extras["terms"], self.loadings.log_shares).moments()
            genes = summary.gene_table(model, data, rows, moments, prepared)
        findings = summary.lineage_findings(
            chosen, None if settings.automatic else len(settings.lineages), self.evidence
        )
        findings += summary.shape_findings(start)
        findings += summary.prior_findings(chosen.optimum, prepared.data.symbols[prepared.used])
        measures = {"lineages": model.branches, **dropout}
        if model.branches > 1:
            measures["separation"] = float(chosen.ends.separation.min())
        if self.evidence is not None:
            measures["lineages_support"] = float(self.evidence["support"].max())
        notes = []
        if (damping := chosen.data.damping) is not None:
            notes.append(f"{damping.read.shape[1]} direction(s) of variation apart from the fork were damped.")
        return Summary(Diagnostics(findings, measures) + convergence, genes, notes, _parameters(model, chains))

    def to_state(self) -> dict[str, Any]:
        assert self.work is not None
        settings, chains = self.work.settings, self.work.chains
        return {
            "lineages": list(self.lineages),
            "split": -float(self.loadings.offset[0]) if self.model.has_trunk else None,
            "signs": settings.signs[:, [0, *(1 + list(settings.lineages).index(name) for name in self.lineages)]],
            "loadings": self.loadings._asdict(),
            "scaling": vars(self.scaling),
            "positive": self.positive and vars(self.positive),
            "evidence": self.evidence,
            "statistics": chains and {"lp": chains.log_density},
        }


@dataclass(frozen=True)
class MFA(contract.Model):
    lineages: Sequence[str]  # the names of as many as may be fitted
    signs: Array  # as in `BranchGenes`, for the first genes of the recipe
    automatic: bool = False  # choose their number by evidence
    keeps_all: bool = False
    published: bool = False
    zero_inflated: bool = False
    branch_prior: Sequence[float] | None = None
    gibbs: bool = False
    counts: bool = False
    genes: GeneChoice = GeneChoice()  # noqa: RUF009  (it is frozen)

    reads_all_cells = True
    keeps_stages = True

    @property
    def preparation(self) -> Preparation:
        return Preparation(genes=self.genes, n_sample=MOST_CELLS_IN_MEMORY, components=False)

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> FittedMFA:
        seed, n_genes = int(rng.integers(2**31)), len(cells.genes)
        rows = cells.some(len(cells) if self.gibbs else MOST_CELLS_IN_MEMORY, hints.named)
        size = 40.0 * len(rows) * n_genes * (2 if self.zero_inflated else 1)
        purpose = f"Holding {len(rows):,} cells × {n_genes:,} genes"
        require_memory(size, purpose, "Use inference='variational', or fewer genes.")
        few, are_all = cells.take(rows), len(rows) == len(cells)
        with step("Finding the lineages"):
            if are_all:  # in one layout and order, so that the chains depend on neither
                logged, design, among = Blocks.of(dense(few.matrix)), few.design, np.arange(len(rows))
            else:
                logged, design, among = cells.blocks, cells.design, rows
            data = self._features(logged, design, among)
            is_plain = self.counts and not (self.published or self.zero_inflated)
            start = Start.of(data.in_memory(among), few, hints.take(rows).root, seed, counts=is_plain)
            known = self._known(cells, data)
            chosen, evidence = self._choose(start, known, seed)
        with step("Fitting all cells"):
            data = chosen.data if are_all else data.damped(chosen.data.damping)
            optimum = chosen.optimum if are_all else _on_all_cells(chosen, data)
            chains, convergence = (
                _sample(optimum, data, rng, with_drift=self.published)
                if self.gibbs
                else (None, summary.settling(optimum))
            )
        loadings = inference.loadings_on(optimum.model, data, optimum.at if chains is None else chains.mean)
        dropout = summary.dropout(dense(few.matrix), few.design, chosen) if self.zero_inflated else {}
        return FittedMFA(
            genes_seen=cells.visible,
            model=optimum.model,
            loadings=loadings,
            scaling=data.values.scaling,
            positive=data.positive,
            calibrated=not self.published,
            evidence=evidence,
            directed=known.settles_the_trunk,
            work=Work(self, start, chosen, data, rows if are_all else slice(None), chains, convergence, dropout),
        )

    @classmethod
    def restore(cls, state: State) -> FittedMFA:
        names = tuple(map(str, state["lineages"]))
        return FittedMFA(
            genes_seen=np.ones(len(state["recipe"]["gene_folds"]), bool),
            model=Model(len(names), "split" in state, *_FIRST_PRIOR, names=names),
            loadings=Loadings(*(state["loadings"][name] for name in Loadings._fields)),
            old_batches=state["loadings"].get("by_batch"),
            scaling=Scaling(**state["scaling"]),
            positive=Scaling(**state["positive"]) if "positive" in state else None,
            old_widening=OldWidening.from_state(state),
            evidence=state.get("evidence"),
        )

    @classmethod
    def for_folds(cls, settings: State, state: State) -> Self:
        options = {name: settings[name] for name in ("published", "zero_inflated", "branch_prior") if name in settings}
        return cls(
            list(state["lineages"]), state["signs"], keeps_all=True, counts=settings["scale"] == "counts", **options
        )

    def _features(self, logged: Blocks, design: Array, rows: Array) -> Features:
        """The batches' shifts are learned on the cells at ``rows``."""

        def find_shift(data: Standardised) -> Array:
            return batch_shift(Features(data, np.ones(data.shape[1])).in_memory(rows).values, design[rows])

        return learn_features(
            logged, design, find_shift, zero_inflated=self.zero_inflated, detections=not self.published
        )

    def _known(self, cells: Cells, data: Features) -> BranchGenes:
        signs = np.full((len(cells.visible), self.signs.shape[1]), np.nan)
        signs[: len(self.signs)] = self.signs
        return BranchGenes(self.lineages, np.tile(signs[cells.visible], (data.n_fitted // len(cells.genes), 1)))

    def _choose(self, start: Start, known: BranchGenes, seed: int) -> tuple[selection.Candidate, pd.DataFrame | None]:
        usual = _PUBLISHED_PRIOR if self.published else _FIRST_PRIOR
        shape, rate = usual if self.branch_prior is None else self.branch_prior
        learns_rate = self.branch_prior is None and not self.published
        model = Model(len(self.lineages), not self.published, float(shape), float(rate), learns_rate=learns_rate)
        if self.automatic:
            return selection.by_evidence(model, start, known, seed)
        choose = selection.candidate if self.keeps_all or self.published else selection.with_most_lineages
        return choose(model, start, known, seed), None


def _on_all_cells(chosen: selection.Candidate, data: Features) -> inference.Optimum:
    model, n_cells = chosen.optimum.model, data.values.shape[0]
    if model.anchor is not None:  # the root must weigh as much against all cells as it did against the few
        model = replace(model, anchor=model.anchor._replace(weight=model.anchor.weight * n_cells / len(chosen.moments)))
    return inference.optimise(model, data, chosen.optimum.at, int(np.clip(_CELL_VISITS / n_cells, 2, 10)), learn=False)


def _sample(
    optimum: inference.Optimum, data: Features, rng: np.random.Generator, *, with_drift: bool
) -> tuple[inference.Chains, Diagnostics]:
    """Chains, which are run again and for longer if they fail their checks."""
    n_cells, n_genes = data.values.shape
    # Small data costs little a sweep, and its genes are less sure and so slower to mix.
    keep = affordable_draws(n_cells, _CHAINS, int(np.clip(4e7 / (n_cells * n_genes), 300, 1000)))
    for thin in (1, _SECOND_THINNING):
        chains = inference.sample(optimum, data, rng, _CHAINS, keep, thin)
        chains = chains if with_drift else _without_drift(chains)
        convergence = check_chains(chains.time.transpose(1, 2, 0))
        if not convergence.findings:
            break
    return chains, convergence


def _without_drift(chains: inference.Chains) -> inference.Chains:
    """Less the shift and the stretches that all cells of a draw share, which say nothing of their order."""
    draws = chains.time.reshape(len(chains.time), -1)
    time = draws.mean(axis=1, keepdims=True)
    shared = np.hstack([np.ones_like(time), time, np.abs(time - chains.split.mean())])
    steady = time + residuals(draws - time, shared)
    return replace(chains, time=steady.astype(np.float32).reshape(chains.time.shape))


def _parameters(model: Model, chains: inference.Chains | None) -> xr.Dataset | None:
    if chains is None:
        return None
    parameters = xr.Dataset({"share": (("chain", "draw", "lineage"), chains.shares)}, {"lineage": list(model.names)})
    return parameters.assign(split=(("chain", "draw"), chains.split)) if model.has_trunk else parameters
