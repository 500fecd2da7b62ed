"""The rules of `credtime.genes`."""

import numpy as np

from benchmarks.ablation.frame import Rule
from benchmarks.ablation.switches import Edit, Returns, Set

TIME = "(nulls|power)/(?!.*(covariates|sample_key|zero))"
SAMPLES = "nulls/.*(covariates|sample_key)|conditions|shallow/.*(counts|log_tpm)"
DEPTH = "depth|shallow/.*counts|power/(real|uneven)|drivers/planted"
NO_COUNTS = "depth/.*(TPM|residuals)|shallow/(?!.*counts)|nulls/hsmm.*(trends$|covariates$)|drivers/.*TPM"
TREES = "drivers/(fitted|clusters)|power/rare|modules/fork"
SWITCHES = "switches|sizes/.*switchde"
CURVES = "curves|sizes/.*trends|drivers/planted"


def edit(name: str, on: str, target: str, old: str, new: str) -> Rule:
    return Rule(name, [Edit(f"genes.{target}", old, new)], on)


def returns(name: str, on: str, target: str, expression: str) -> Rule:
    return Rule(name, [Returns(f"genes.{target}", expression)], on)


def value(name: str, on: str, target: str, other: object) -> Rule:
    return Rule(name, [Set(f"genes.{target}", other)], on)


LEAKS = "prepare.nuisance.modules"

RULES = [
    edit("bins: twelve for a rare lineage", "power/rare|drivers", "core.bins.cut", "min(FEW_BINS, most)", "2"),
    edit(
        "test: variance from each cell's residual",
        TIME,
        "core.regression.score_test",
        "_centred_grams(observed,",
        "_centred_grams(weight * flat.excess,",
    ),
    returns("depth: size factors from the steady genes", DEPTH, "core.depth.steady_size", "size"),
    returns("depth: detection from the steady genes", NO_COUNTS, "core.data._detection_shift", "0"),
    value("depth: gains in stretches of time", NO_COUNTS, "core.depth._CELLS_IN_A_STRETCH", 10**9),
    Rule(
        "depth: fits are trimmed",
        [Set("numerics.trimmed._SHARES", [0.999])],
        "depth|modules/(leaked|fitted)|shallow/.*log_tpm",
    ),
    edit(
        "plates: variance by bin",
        "plates",
        "core.nuisance.estimate_effects",
        "score, by_bin, unit",
        "score, noise[:, None] * sums.slope, unit",
    ),
    edit(
        "plates: explained variance is no noise",
        "plates|modules/leaked",
        "core.nuisance.estimate_effects",
        "moments.residual_df >= size + 3",
        "False",
    ),
    edit(
        "plates: the prior errs on the wide side",
        "plates|gauntlet/.*late_batch",
        "core.nuisance.estimate_effects",
        "2 * np.maximum(own, np.median(own))",
        "own",
    ),
    value("plates: no effect is the first guess", "plates", "core.nuisance._FIRST_GUESS", np.ones(15)),
    edit(
        "plates: rare genes move less",
        "plates/.*switchde",
        "core.nuisance.estimate_effects",
        "np.maximum(sums.seen, 1 / n_cells)",
        "1",
    ),
    Rule("leaks: cells of equal noise", [Edit(f"{LEAKS}.leaked_modules", "values /= np.sqrt", "np.sqrt")], "modules"),
    Rule("leaks: modules are allowed for", [Returns(f"{LEAKS}.leaked_modules", "values.T[:, :0]")], "modules"),
    Rule("leaks: varimax", [Edit(f"{LEAKS}.leaked_modules", "@ varimax(loadings)", "")], "modules"),
    Rule(
        "leaks: a gene is in one module",
        [Edit(f"{LEAKS}.leaked_modules", "size == size.max(", "size <= size.max(")],
        "modules",
    ),
    Rule("leaks: only genes that load clearly", [Edit(f"{LEAKS}.leaked_modules", "CLEAR_SCORE /", "0 /")], "modules"),
    Rule(
        "leaks: only genes that change modestly", [Edit(f"{LEAKS}.leaked_modules", "< by_leak", "< np.inf")], "modules"
    ),
    Rule("leaks: time explains little of it", [Set(f"{LEAKS}._LARGEST_LEAK", 0.999)], "modules"),
    edit(
        "leaks: size factors again after modules",
        "modules",
        "core.data.sizes_and_nuisance",
        "not n_modules and len(sample) == pooled.inside.sum()",
        "True",
    ),
    edit(
        "own times: genes that follow weigh more",
        "own times",
        "core.prediction._gene_weights",
        "follows / variance *",
        "1 / variance *",
    ),
    edit(
        "samples: the shared curve's variance is a floor",
        SAMPLES,
        "conditions.Departures.levels",
        "common.variance / common.slope**2",
        "0",
    ),
    value("samples: less variance than the cells give", SAMPLES, "core.samples._OF_CELLS", np.ones(21)),
    value("coefficients: donors count about equally", "coefficients", "interactions.CELLS_FOR_A_DONOR", 10**6),
    # Bins
    edit(
        "bins: ranks on a tree go half by bins",
        "power/rare|modules/fork",
        "core.bins.Bins.ranks",
        "np.ptp(self.group)",
        "False",
    ),
    edit("bins: deep cells weigh more", TIME, "core.pseudobulk._pool", "2 * size / (1 + size)", "np.ones(len(size))"),
    # The test of time
    edit(
        "test: the covariance's shape from the cells",
        TIME + "|depth",
        "core.regression.score_test",
        "carriers / (carriers + 200)",
        "0 * carriers",
    ),
    edit(
        "test: the covariance's shape from the model",
        TIME + "|depth",
        "core.regression.score_test",
        "carriers / (carriers + 200)",
        "0 * carriers + 1",
    ),
    returns("test: Bartlett's correction", TIME, "core.null.score_tail", "chi_square_mixture_tail(value, weights)"),
    edit(
        "test: doubt about the nuisance",
        "plates|modules/leaked",
        "core.regression.score_test",
        "if bulk.nuisance.shape[1]:",
        "if False:",
    ),
    edit("test: slow shapes count more", TIME, "core.bins.contrasts", "family *= scale /", "family *= 1 /"),
    edit(
        "test: steps for switchde",
        "(power|sizes|switches)/.*switchde$",
        "core.bins.contrasts",
        'if shape == "switch":',
        'shape = shape.replace("switch", "smooth")\n    if False:',
    ),
    # Depth
    returns("depth: the thinned logarithm", "(depth|power|switches)/.*switchde", "core.data.is_thinned", "False"),
    edit(
        "depth: detection stands for depth",
        NO_COUNTS,
        "core.data.sizes_and_nuisance",
        "nuisance = nuisance.with_known(depth)",
        "pass",
    ),
    edit(
        "depth: gains of conditions",
        NO_COUNTS,
        "core.data.sizes_and_nuisance",
        "if has_enough and condition.any():",
        "if False:",
    ),
    returns("depth: gains by height and spread", NO_COUNTS, "core.depth._traits", "share[..., None] ** np.arange(4)"),
    returns(
        "depth: giants are not in the totals", "depth/.*hormone", "core.depth.size_without_giants", "expression.size"
    ),
    returns("depth: the drift of residuals", "depth/.*residuals", "core.data._drift", "None"),
    Rule(
        "depth: counts from residuals", [Returns("prepare.values.kinds._from_residuals", "None")], "depth/.*residuals"
    ),
    # Borrowed values and features
    Rule("borrowed: smoothing", [Returns("prepare.values.borrowing.is_smoothed", "False")], "borrowed"),
    Rule("borrowed: anchors", [Returns("prepare.values.borrowing._some_cells_were_moved", "False")], "borrowed"),
    returns("features: a score's genes vouch for it", "features", "sources.vouched", "found"),
    # Batches
    returns(
        "plates: a prior learned from all genes", "plates", "core.nuisance._prior_variance", "np.full(len(score), 2.0)"
    ),
    edit(
        "plates: the reference level has an effect",
        "plates",
        "core.nuisance._on_one_scale",
        "np.sqrt(count + 1) - 1",
        "0",
    ),
    # Times of unknown origin
    returns(
        "own times: predicted by the other genes",
        "own times|drivers/clusters",
        "core.prediction._predicted_if_needed",
        "None",
    ),
    returns(
        "own times: a strong path is used as it is",
        "own times|modules/leaked|drivers/planted",
        "core.prediction.Sample.is_strong",
        "False",
    ),
    edit(
        "own times: a prediction must resemble the time",
        "own times",
        "core.prediction._predicted_if_needed",
        "left > evidence and",
        "False and",
    ),
    edit(
        "own times: evidence that the prediction loses",
        "own times",
        "core.prediction._predicted_if_needed",
        'origin == "unknown" and',
        "False and",
    ),
    edit(
        "own times: could be noise",
        "own times|drivers/(dealt|clusters)",
        "core.prediction._predicted_if_needed",
        "or could_be_noise",
        "",
    ),
    returns(
        "own times: no gene stands out of noise",
        "own times|drivers/(planted|clusters)",
        "core.prediction._none_stands_out",
        "True",
    ),
    edit(
        "own times: genes are set beside their like",
        "own times|drivers/clusters",
        "core.prediction._none_stands_out",
        "max(min(len(scores) // 40, 5), 1)",
        "1",
    ),
    # Samples
    edit(
        "samples: a large one weighs at most double",
        SAMPLES,
        "core.samples.regress_samples",
        "typical * noise.by_donor",
        "0",
    ),
    returns(
        "samples: genes share the variance of donors",
        SAMPLES,
        "core.samples._shared_covariance",
        "in_terms.sum(axis=1) * (squares / in_squares.sum(axis=1) + 1e-30)[:, None, None], np.full(len(squares), df)",
    ),
    edit(
        "samples: the cells' own residuals",
        SAMPLES,
        "core.samples.regress_samples",
        "np.maximum(estimates.observed, estimates.variance)",
        "estimates.variance",
    ),
    edit(
        "samples: the weightiest cells' scatter",
        SAMPLES,
        "conditions.Departures._estimates",
        "np.maximum(self.excess, ratio)",
        "self.excess",
    ),
    edit(
        "samples: likely shapes get more of the level",
        SAMPLES,
        "core.samples.best_of",
        "np.nan, weights)",
        "np.nan, 1.0)",
    ),
    edit(
        "samples: a third shape for such donors",
        "conditions/donors",
        "conditions._between_conditions",
        "max(spare, 2)",
        "2",
    ),
    value("samples: donors that are one time each", SAMPLES, "conditions._LEAST_WITHIN", -1),
    returns("samples: only times that conditions share", SAMPLES, "conditions.on_shared_times", "times"),
    edit(
        "samples: the interval allows for the choice",
        SAMPLES,
        "conditions._largest_difference",
        "LEVEL / n_looks",
        "LEVEL",
    ),
    # Curves
    edit(
        "curves: each gene has its own stiffness",
        CURVES,
        "curves.fit_curve",
        "_best_stiffness(information, moments, rough)",
        "np.full(len(moments), 3.0)",
    ),
    edit("curves: a penalty on steps", CURVES, "curves.roughness", "0.05 *", "1e-6 *"),
    returns("curves: more knots for more cells", CURVES, "curves.basis_size", "8"),
    edit("curves: two more knots on a tree", "drivers/(planted|fitted)", "curves.fit_curve", "2 * on_a_tree", "0"),
    edit(
        "curves: a sandwich variance",
        CURVES,
        "curves.fit_curve",
        "product(product(covariance, observed), covariance)",
        "covariance",
    ),
    edit(
        "curves: doubt about the times",
        "curves/fitted|drivers/fitted",
        "curves.fit_curve",
        "times.draws is not None",
        "False",
    ),
    returns("groups: enough when most genes fit", "groups", "groups._all_alike", "False"),
    # Switches
    returns("switches: the median slope", SWITCHES, "switches.onset.at_median_slope", "fit"),
    edit(
        "switches: curvature where the grid is coarse",
        SWITCHES,
        "switches.onset.fit_spread",
        "(onset_sd < 0.7 * step)",
        "(onset_sd < 0)",
    ),
    edit(
        "switches: the slope's curvature too",
        SWITCHES,
        "switches.onset.fit_spread",
        "slope_sd < 0.7 * _SLOPE_STEP",
        "slope_sd < 0",
    ),
    edit(
        "switches: a slope at the grid's edge is open",
        SWITCHES,
        "switches.onset.fit_spread",
        "0.05 * by_slope",
        "2 * by_slope",
    ),
    edit("switches: a faint one's shape is in doubt", SWITCHES, "switches.onset._curvature", "1.5 *", ""),
    returns(
        "switches: midpoints of logs and of counts",
        SWITCHES,
        "switches.describe._midpoint_range",
        "np.zeros((2, len(fit.onset)))",
    ),
    edit(
        "switches: doubt about the times",
        "switches/.*fitted",
        "switches.describe._describe",
        "times.draws is not None",
        "False",
    ),
    value(
        "switches: errors that do not cancel",
        "switches/.*fitted|modules/fitted.*switchde",
        "switches.describe._UNCANCELLED",
        0,
    ),
    edit(
        "switches: error flattens a switch",
        "switches/.*fitted",
        "switches.describe._describe",
        "np.maximum(width**-0.5, steepest)",
        "steepest",
    ),
    edit(
        "dropouts: the model's own test is joined",
        ".*zero-inflated",
        "analyses.switches",
        "is not None and question.donors is None",
        "is not None and False",
    ),
    edit("dropouts: two starts", "switches/.*zero-inflated", "switches.dropout._fit", "(1.0, 0.1)", "(1.0, 1.0)"),
    edit(
        "dropouts: another basin on the way",
        "switches/.*zero-inflated",
        "switches.dropout._climb",
        "round_ == 2",
        "False",
    ),
    # Drivers
    returns("drivers: clocks are set by shared genes", "drivers", "clocks._length", "np.nan"),
    value("drivers: unlike fates are compared to their ends", "drivers", "clocks._LITTLE_SHARED", 0),
    value("drivers: clocks may lag", "drivers", "stages._LAG", 0),
    edit(
        "drivers: not past the end of every rival",
        "drivers",
        "stages._stages",
        "own.place_at(last_times.max())",
        "np.inf",
    ),
    edit("drivers: halves and quarters", "drivers", "stages._stages", "(1, 2, 4)", "(1,)"),
    edit("drivers: a loss on one drives no other", "drivers", "drivers._bar", "[len(running) // 2]", "[0]"),
    edit("drivers: those that go on must be passed", "drivers", "drivers._bar", "> 0, still,", "> 0, higher,"),
    edit("drivers: few carriers are little evidence", "drivers", "drivers._z_scores", "if not log_link:", "if True:"),
    edit(
        "drivers: the gap may grow to the last cell",
        "drivers",
        "drivers._at_the_end",
        "growth + _MISPLACED",
        "_MISPLACED",
    ),
    value("drivers: misplaced cells narrow the gap", "drivers", "drivers._MISPLACED", 0),
    edit(
        "drivers: the Poisson variance is a floor",
        "drivers",
        "levels.Levels.over",
        "(mean + half_count) * 2 * half_count",
        "0",
    ),
    value("drivers: a stage has enough cells", "drivers", "stages._STAGE_CELLS", 8),
    edit(
        "onsets: not before the first count",
        "drivers/(planted|marrow)",
        "parting.onsets",
        "levels.bulk.detected[:, own.rows] > 0",
        "levels.bulk.detected[:, own.rows] >= 0",
    ),
    value("onsets: a rise is not just a ramp", "drivers/(planted|cut)", "parting._MISFIT", 0),
    # The test of a coefficient
    edit(
        "coefficients: the model's variance is a floor",
        "coefficients",
        "interactions._by_cell",
        "np.maximum(sums[:-1].T, noise[:, None] * plain)",
        "sums[:-1].T",
    ),
    edit(
        "coefficients: donors are no surer than cells",
        "coefficients",
        "interactions.regress",
        "if donors is not None:  # donors that",
        "if False:  # donors that",
    ),
    returns("coefficients: moderated variances", "coefficients", "interactions._moderate", "variance, degrees"),
    # Which lineages a cell is on
    edit("lineages: a rare one stays open", TREES, "core.times.lineage_groups", "** -0.75", "** 0"),
    value("lineages: a doubtful cell is on several", TREES, "core.times._STILL_OPEN", 1),
    edit("lineages: all share the trunk", TREES, "core.times._patterns", "time < until[likeliest]", "False"),
    value("lineages: rare patterns join common ones", TREES, "core.times._GROUPS_PER_LINEAGE", 100),
    edit("lineages: one ends with its own cells", TREES, "core.times.Times.fold_ranges", "len(own) >= 10", "False"),
    edit(
        "bins: half by distance",
        "power|curves|nulls/.*outl",
        "core.bins._pieces",
        "(distinct - distinct[0]) / np.ptp(distinct)",
        "(np.cumsum(size) - size / 2) / len(time)",
    ),
    value(
        "test: steps are limited",
        "sizes/.*trends|nulls/(outl|sparse)|drivers/planted",
        "core.regression._LONGEST_STEP",
        1e9,
    ),
    value("plates: only the columns that follow time", "plates/a hundred", "core.nuisance._MOST_ADJUSTED", 1000),
    edit(
        "switches: a gentle and a steep start",
        SWITCHES,
        "switches.dictionary.Dictionary.polished",
        "self._best_two(scores)",
        "self._best_two(scores)[:, :1]",
    ),
    value("switches: on a ring, well on and well off", "switches/.*ring", "switches.ring._LEAST_LOGIT", 0),
    value("switches: faint ones have no curvature", SWITCHES, "switches.onset.CLEAR", 0),
    value("switches: a gene is never wholly off", "switches/counts", "switches.describe._LARGEST_FOLD", 1e9),
    value(
        "own times: a glance at many cells", "modules/leaked|own times", "core.prediction._CELLS_FOR_A_GLANCE", 10**9
    ),
    edit("own times: components by their reliability", "own times", "core.prediction._gene_weights", "0.01))", "1))"),
    edit("own times: a cell is left out", "own times", "core.prediction._gene_weights", "-= leverage", "-= 0"),
    value("own times: most genes do not follow", "own times", "core.prediction._ODDS_AGAINST", 0),
]
