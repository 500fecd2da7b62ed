"""The rules of the engine, and of `ouija`, `pseudogp`, `mfa`, `phenopath` and `cgplvm`."""

from collections.abc import Callable

import numpy as np

from benchmarks.ablation.frame import Rule
from benchmarks.ablation.switches import Edit, Returns, Set, Switch


def rules_of(part: str, package: str, on: str) -> Callable[..., Rule]:
    """Makes rules whose switches name their targets within one package."""

    def rule(name: str, *switches: Switch, on: str = on) -> Rule:
        return Rule(f"{part}: {name}", [each._replace(target=f"{package}.{each.target}") for each in switches], on)

    return rule


_CALIBRATED = "(mfa|phenopath|cgplvm) lines|phenopath nuisance|ouija (lines/.*linear|switches)"
calibration = rules_of("calibration", "engine.calibration", _CALIBRATED)
sampling = rules_of("sampling", "engine.sampling", "ouija")
nuisance = rules_of("components", "models.nuisance", "(mfa|phenopath|cgplvm) (nuisance|real|forks|rivals)")
ouija = rules_of("ouija", "models.ouija", "ouija")
large_panel = rules_of("ouija", "models.ouija", "ouija panels/.*, 60")
pseudogp = rules_of("pseudogp", "models.pseudogp", "pseudogp")
mfa = rules_of("mfa", "models.mfa", "mfa (?!gibbs|published)")
gibbs = rules_of("mfa", "models.mfa", "mfa gibbs")
trend = rules_of("trend", "models.interactions", "(phenopath|cgplvm) (lines|nuisance|real|rivals|unequal/ductal)")
alignment = rules_of("alignment", "models.interactions", "(phenopath|cgplvm) (unequal|interacting|nuisance/.*batch)")
phenopath = rules_of("phenopath", "models.interactions.phenopath", "phenopath")
cgplvm = rules_of("cgplvm", "models.interactions.cgplvm", "cgplvm")

RULES = [
    calibration("widen at all", Returns("Calibration.learn", "None")),
    calibration("count the halves' noise", Edit("_squared_errors", "+ best.noise", "")),
    calibration("count the distance from their order", Edit("_squared_errors", "(order - best.joint) ** 2 +", "")),
    calibration("also start from the root", Edit("_squared_errors", "best = rival", "pass")),
    calibration("the halves must bear that out", Edit("_squared_errors", "and rival.agreement > best.agreement", "")),
    calibration("discount the free curve's own error", Returns("_true_share", "1.0"), on="ouija (lines|switches)"),
    calibration("allow for optimism", Edit("_squared_errors", "optimism * (", "(")),
    calibration("deal the halves evenly", Edit("_halves", "ranked[first::2]", "np.sort(ranked)[first::2]")),
    calibration("a gap adds little", Edit("_in_time", "np.sqrt(back * forth)", "(back + forth) / 2")),
    calibration(
        "let the error change along the order",
        Edit("Calibration.learn", "coefficients[:-1]", "(0 * coefficients[:-1])"),
    ),
    calibration("let the error change with depth", Edit("Calibration.learn", "-float(coefficients[-1]) / 2", "0.0")),
    calibration("take depth out of the halves", Edit("Calibration.learn", "np.hstack([nuisance, depth])", "nuisance")),
    calibration(
        "more noise where ranking shrinks it",
        Edit(
            "Calibration.learn",
            "np.var(np.searchsorted(pooled, placed.time[rows]) / len(pooled)) * (correlation**-2 - 1)",
            "squares.mean()",
        ),
    ),
    sampling("adapt the mass matrix", Returns("hmc._adapted_mass_matrix", "scale")),
    sampling("vary the step", Edit("hmc._chain", "rng.uniform(0.6, 1.2)", "0.9")),
    sampling("a floor on the curvature", Set("optimise._FLATTEST", 1e-3)),
    sampling(
        "starts round an arch", Edit("orders.first_guesses", "components.shape[1] > 1", "False"), on="ouija|pseudogp"
    ),
    nuisance("set a cycle aside", Returns("components_beside_cycle", "None")),
    nuisance("and then avoid modules", Edit("components_beside_cycle", "seed, modules)", "seed)")),
    trend("take depth out of the components", Edit("process._above_the_noise", "if few.counts:", "if False:")),
    ouija("cells can fail", Returns("model._can_fail", "False")),
    ouija(
        "check a panel without depth by its shares",
        Edit("adapter.FittedOuija.features_and_nuisance", "(cells.size == 1).all()", "False"),
        on="ouija panels/.*no depth",
    ),
    ouija("regress batches that hold the same states", Set("panel._LIKE_STATES", -1), on="ouija nuisance/.*batch"),
    ouija("unsigned switches", Edit("prior.Prior.of", "& (not published)", "& False")),
    ouija("many starts", Edit("fit._search", "int(np.clip(2000 / markers.y.shape[1], 8, 24))", "8")),
    ouija("some starts trust the priors", Edit("fit._start", "number % 3 == 2", "False")),
    ouija(
        "starts face the way of the priors",
        Edit("fit._start", "np.sign(stated) @", "0 * stated @"),
        on="ouija small/priors",
    ),
    ouija("starts take their levels from the data", Edit("fit._start", "if not prior.published:", "if False:")),
    ouija(
        "a finer search for narrow peaks",
        Edit("fit._search", "64 if narrow_peaks else 32", "32"),
        on="ouija small/published",
    ),
    ouija(
        "a finer grid for sharp cells",
        Edit("fit.fit_curves", "32 if 2 * spread > 1 / 32 else _MOST_STATES_TO_LEARN", "32"),
    ),
    ouija("a finer grid for steep curves", Edit("fit._narrowest", "feature.min()", "1")),
    ouija("longer chains for small data", Edit("fit._by_hmc", "markers.y.size <= most", "most == np.inf")),
    ouija("turn chains that ran backwards", Edit("fit.fit_curves", "not beliefs.set_direction", "False")),
    ouija("doubt from uneven cells", Returns("discrepancy.Discrepancy._to_even", "0 * time"), on="ouija switches"),
    ouija(
        "switches share the cells' error",
        Edit("discrepancy.Discrepancy.added", "self.cell_sd *", "0 *"),
        on="ouija switches",
    ),
    large_panel("leaps of genes", Edit("gibbs.Chain.sweep", "i % 2 == 0", "False")),
    large_panel("random walks of genes", Edit("gibbs.Chain.sweep", "i % 2 == 0", "True")),
    large_panel("shift the pooled means", Returns("gibbs.Chain._shift_pools", "None")),
    pseudogp("a lead for the order along the first axis", Set("model._FOLLOWS_AXIS", 2)),
    pseudogp("a decisive order beats that lead", Set("model._DECISIVE", np.inf)),
    pseudogp("a start along the graph", Edit("model._search", "along_graph(model.points, _NEIGHBOURS)", "axis")),
    pseudogp("starts round an arch and at random", Set("model._N_STARTS", 2)),
    pseudogp("the first column wins a tie", Edit("model.first_axis", "1.03", "1")),
    pseudogp("first fit the curves to the start", Edit("model.sample", "i >= min(5, burn)", "True")),
    pseudogp("a finer grid for sharp cells", Edit("model.fit_curves", "states_for(2 * spread)", "32")),
    pseudogp("stretch all times together", Edit("kernels.Noise.draw", "rng.standard_normal((n_sweeps, N_WARPS))", "0")),
    pseudogp("turn chains that ran backwards", Edit("model.fit_curves", "best, mirrored)", "best, lambda x: x)")),
    mfa("damp what genes share", Set("selection._DAMPING_ROUNDS", 0)),
    mfa("damp in three rounds", Set("selection._DAMPING_ROUNDS", 1)),
    mfa("damp only the strongest", Set("damping._MOST_DIRECTIONS", 12)),
    mfa("spare directions that the curves explain", Set("damping._LEAST_SHARE", 0)),
    mfa("measure shallow ends in their own noise", Edit("ends.judge_ends", "np.r_[0, shallowness] / 2", "0")),
    mfa("an end lies apart", Set("ends._APART", 0)),
    mfa("an end is a dead end", Set("ends._DEAD_END", -np.inf)),
    mfa("an end leads outwards", Edit("ends._own_shares", "outwards * np.array(own)", "np.array(own)")),
    mfa("a lineage has enough cells", Set("ends._SMALLEST_SHARE", 0)),
    mfa(
        "without a root, the trunk is an end too",
        Edit("ends.judge_ends", "directed or not model.has_trunk", "True"),
        on="mfa no root",
    ),
    mfa("without a root, the trunk lies apart", Set("ends._TRUNK_APART", 0), on="mfa no root"),
    mfa("hold a late root", Edit("selection.candidate", "> LATE_ROOT", "> 1")),
    mfa("one lineage starts along the graph", Edit("selection._fit", "model.branches == 1", "False")),
    mfa("smooth that start by a cubic", Edit("start.bent_line", "curve.weights @ midpoints(_STEPS)", "way")),
    mfa("join a small root's neighbours", Returns("start._around_root", "np.flatnonzero(root)")),
    mfa("shrink modules in the start", Returns("damping.without_modules", "scores")),
    mfa("take depth out of the start", Edit("start.Start.of", "scores -= depth_shift", "depth_shift")),
    mfa("many stars", Set("start._STARTS", 2)),
    mfa("rays as long as the prior expects", Edit("start.positions", "expected / (found", "1 / (found")),
    mfa("learn the priors' widths", Returns("genes.learn_priors", "model")),
    mfa("try two more lineages", Set("selection._PATIENCE", 1)),
    mfa("a floor on the curved model's noise", Edit("evidence.fit_curved", "0.5 * spread.min()", "0")),
    mfa(
        "the published mode that follows a component",
        Edit("selection.candidate", "range(model.branches)", "[0]"),
        on="mfa published",
    ),
    gibbs("stretch the arms", Returns("ridges.rescale", "at, cells")),
    gibbs("jumps for torn cells", Set("jumps._MOST_CELLS", 0)),
    gibbs("longer chains after a failed check", Set("adapter._SECOND_THINNING", 1)),
    gibbs("longer chains for small data", Edit("adapter._sample", "300, 1000", "300, 300")),
    gibbs("take the drift out of the draws", Returns("adapter._without_drift", "chains")),
    trend("choose among the trends", Returns("process.Trends.is_contested", "False")),
    trend("only where there is a rival", Returns("process.Trends.is_contested", "True")),
    trend(
        "a late root makes a rival", Edit("process.Trends.is_contested", "np.exp(-_late_root_cost(first, root))", "1")
    ),
    trend("start from independent sources", Edit("process.find_process", ", *sources.T[:_STARTS]", "")),
    trend("prefer a curved one", Set("process._FOR_SHAPE", 0)),
    trend("prefer one that does not follow depth", Set("process._FOR_DEPTH", 0)),
    trend("prefer one that starts at the root", Set("process._FOR_ROOT_CELL", 0)),
    trend("add noise in the first round", Edit("process._fit_arc", "added_noise=1.0", "added_noise=0")),
    alignment("align at all", Set("alignment.FEWEST_GENES", 10**9)),
    alignment("drop genes far from the majority", Edit("alignment.consensus", "range(8)", "range(0)")),
    alignment(
        "genes that move in both conditions vote",
        Edit("alignment.common_scaling", "(evidence + 0.1) / (evidence + 25)", "None"),
    ),
    alignment("genes' own effects blur a shift", Edit("alignment.common_shift", "sd**2 + excess", "sd**2")),
    alignment("shrink doubtful multiples", Returns("alignment.Consensus.shrunk", "self.multiple")),
    alignment("allow for size factors", Returns("alignment.with_depth", "slopes")),
    alignment("compare on the shared range", Returns("alignment.shared_range", "np.ones(len(time), bool)")),
    phenopath("learn where the cells crowd", Returns("adapter._crowding", "None")),
    phenopath("doubt that a condition shares", Edit("draws.shared_doubt", "return moves @", "return 0 * moves @")),
    phenopath(
        "modules as factors of the noise",
        Edit("start.among_trends", "Axes.along(data, modules / noise[:, None])", "None"),
    ),
    phenopath("doubt from a drifting stretch", Edit("fit.aligned_fit", "drift * factor", "0")),
    phenopath("interacting genes say less of a shift", Edit("fit._align", "+ interacts[:, None]", "")),
    phenopath("compare at equal capture times", Returns("fit._paces_differ", "False"), on="phenopath interacting"),
    phenopath(
        "draw in outlying scores", Edit("fit.common_score", "np.clip(score, low - reach, high + reach)", "score")
    ),
    cgplvm("modules as factors of the noise", Edit("model._with_modules", "problem.axes is None", "True")),
    cgplvm(
        "search through the leading components", Edit("model.Solution.likelihood", "self.axes is not None", "False")
    ),
    cgplvm("only a winding trend gets all starts", Edit("fit.best_fit", "if process.may_wind:", "if True:")),
    cgplvm("distrust a curve that leaves other trends", Returns("fit._is_one_curve", "True")),
    cgplvm("few rounds beside other trends", Set("fit._WARY_ROUNDS", 8)),
    cgplvm(
        "put the conditions back",
        Edit("fit.best_fit", "start + residuals(_spread(time) - start, data.nuisance)", "time"),
    ),
    cgplvm(
        "a start with the conditions shifted",
        Edit("fit._starts_along", "data.nuisance[:, 1:] @ ahead.multiple[0]", "0"),
    ),
    cgplvm(
        "starts between two components", Edit("fit._other_starts", "for angle in angles", "for angle in angles[:0]")
    ),
    cgplvm("a start along the graph", Edit("fit._other_starts", "_along_graph(scores, loadings),", "")),
    cgplvm("starts from evenly spread genes", Returns("fit._from_even_genes", "[]")),
    cgplvm("starts keep a trace of gaps", Returns("fit._spread", "ranks(values)")),
    cgplvm(
        "an interaction wherever the evidence favours it", Edit("adapter.CGPLVM.fit", "lenient=True", "lenient=False")
    ),
    cgplvm(
        "test against the steady genes' time",
        Edit("fit.interaction_pvalues", "max(np.median(curves.log_bayes_factor), 0)", "np.inf"),
    ),
]
