"""The rules of `credtime.prepare` and `credtime.numerics`."""

from benchmarks.ablation.frame import Rule
from benchmarks.ablation.switches import Edit, Returns, Set

CORPUS = "real|simulated"
WIDE = "real/(hsmm|shalek2014_lps_c|packer|paul|weinreb|tian|grun|baccin|pancreas_e15_|joost)"
DEPTH = "uneven|gauntlet/.*depth|real/(pancreas|paul|packer|tian|joost|grun)|simulated/(splatter|prosstt_tree[235])"
NO_COUNTS = "uneven/(?!counts)|scaled|real/(hsmm|treutlein|hayashi|schlitzer|shalek2014_lps_d|guo|kouno|olfactory)"
BATCHES = "batches|asked|gauntlet/[^,]*(batch|days|donors)[^,]*$|real/(tian|paul|packer)"
CYCLES = "cycle/|real|simulated/dyn|gauntlet/.*(cycle|ductal cells: clean|fork: donors)"
PATHS = "batches|gauntlet/[^,]*(batch|days|cycle)[^,]*$"
WHOLE = "(phenopath|cgplvm) nuisance/.*batch"
MODULES = "module/|real|simulated/(splatter|prosstt|tedsim)|batches/(sharp|two|far)|gauntlet/.*(modules|switch)"


def edit(name: str, on: str, target: str, old: str, new: str) -> Rule:
    return Rule(name, [Edit(f"prepare.{target}", old, new)], on, in_recipe=True)


def returns(name: str, on: str, target: str, expression: str) -> Rule:
    return Rule(name, [Returns(f"prepare.{target}", expression)], on, in_recipe=True)


def value(name: str, on: str, target: str, other: object) -> Rule:
    return Rule(name, [Set(f"prepare.{target}", other)], on, in_recipe=True)


LEARN = "nuisance.batches.learn_effects"
FIND_MODULES = "nuisance.modules.find_modules"
FIND_CYCLE = "nuisance.cycle.find_cycle"
CANDIDATES = "nuisance.cycle._candidates"

RULES = [
    edit("batches: removed at all", BATCHES, LEARN, "Effects(effect.astype", "Effects(0 * effect.astype"),
    returns("batches: differences of state are kept", BATCHES, "nuisance.batches._outside", "rows.copy()"),
    returns("batches: directions that spread are state", BATCHES, "nuisance.batches._spreading", "between.T[:, :0]"),
    edit(
        "batches: once one spreads, doubt is for time",
        BATCHES,
        "nuisance.batches._spreading",
        "if spreads.any():",
        "if False:",
    ),
    value(
        "batches: chance along the state is removed",
        BATCHES + "|gauntlet/.*ductal.*batch",
        "nuisance.batches._ENRICHED",
        0,
    ),
    value("batches: a small shift may be time", BATCHES, "nuisance.batches._PLAIN", 0),
    value("batches: so may a little spread", BATCHES, "nuisance.batches._STILL", 1e9),
    edit("batches: only large components must be alike", BATCHES, "nuisance.batches._are_copies", "/ 3", "* 0"),
    edit(
        "batches: a broad effect is removed with no path",
        BATCHES,
        LEARN,
        "(is_broad and (asked or points.size)) or",
        "",
    ),
    value("batches: an effect blurs its batch", BATCHES, "nuisance.batches._BLUR", 0),
    returns("batches: copies lose all their difference", BATCHES, "nuisance.batches._are_copies", "False"),
    edit(
        "batches: copies differ less than their cells",
        BATCHES,
        "nuisance.batches._are_copies",
        "** 2 < state.variance[0]",
        "< np.inf",
    ),
    value("batches: like cells are aligned", "fates/", "nuisance.batches._ROUNDS", 0),
    returns("batches: an effect moves most genes", BATCHES, "nuisance.batches._is_broad", "True"),
    edit("batches: separate stages are kept", BATCHES, LEARN, "effect[is_label] = 0", "pass"),
    value(
        "batches: a measurement apart from the state goes whole",
        "asked/(score|growth)",
        "nuisance.batches.FOLLOWS",
        -9,
    ),
    value("batches: one that follows the state does not", "asked/(score|growth)", "nuisance.batches.FOLLOWS", 9),
    returns("modules: set aside at all", MODULES, "nuisance.modules.module_axes", "spectrum.axes[:, :0]"),
    edit("modules: a flat curve is the process", MODULES, FIND_MODULES, "if (is_flat & is_bent).any()", "if False"),
    edit("modules: large graded ones beside a tree", MODULES, FIND_MODULES, "is_switch | is_large", "is_switch"),
    edit("modules: but not faint ones", MODULES, FIND_MODULES, "variance[process].max() / 2", "0"),
    edit("modules: none that dwarfs the process", MODULES, FIND_MODULES, "2 * variance[process].sum()", "np.inf"),
    value("modules: on or off", MODULES, "nuisance.modules._TWO_STATES", 0),
    edit("modules: a block goes whole", MODULES, FIND_MODULES, "np.isin(block, block[marked])", "marked.copy()"),
    edit(
        "modules: a flat source beside a tree stays",
        MODULES,
        FIND_MODULES,
        "~process & ~in_block_with(is_flat)",
        "~process",
    ),
    edit("modules: a switch is never tied", MODULES, FIND_MODULES, "is_module & ~is_switch", "is_module"),
    value("modules: never a few cells", MODULES, "nuisance.modules._RARE", 1e9),
    value("modules: no fate that excludes the others", MODULES, "nuisance.modules._CONFINED", 0),
    value("modules: no finer turn of a curve", MODULES, "nuisance.modules.FOLLOWS", 9),
    edit("modules: sources may be skewed", MODULES, "nuisance.paths.independent_sources", "/ 10", "* 0"),
    edit(
        "components: genes that vary more than their like",
        WIDE,
        "genes.most_variable",
        "score[order] -= ndimage",
        "score[order] -= 0 * ndimage",
    ),
    edit(
        "components: scaled genes by shared variance",
        "scaled",
        "genes.most_variable",
        "and mean.min() < 0",
        "and False",
    ),
    edit("components: cells are weighed", CORPUS + "|uneven/counts", "weighted.Weighted.of", "0.3, 1)", "1, 1)"),
    Rule(
        "components: quiet genes are not blown up",
        [Edit("numerics.pca.gene_weights", "0.3 * np.median(sd)", "0")],
        "real",
        True,
    ),
    Rule("components: a deep Krylov span", [Returns("numerics.pca.Spectrum.gap", "2")], "real", True),
    value("components: ten beyond the noise", CORPUS, "gene_maps.MOST_COMPONENTS", 30),
    returns("sequencing: the effect on counts", DEPTH, "nuisance.depth.depth_effect", "np.zeros((2, logged.shape[1]))"),
    returns(
        "sequencing: the effect on other values",
        NO_COUNTS,
        "nuisance.depth.detection_effect",
        "np.zeros((2, logged.shape[1]))",
    ),
    edit(
        "sequencing: pooled over like genes",
        NO_COUNTS,
        "nuisance.depth.detection_effect",
        "max(len(step) // 10, 25)",
        "1",
    ),
    edit("sequencing: the effect is curved", DEPTH, "nuisance.depth.depth_columns", "log_size**2 / 2", "0 * log_size"),
    edit("sequencing: extreme depths are clipped", DEPTH, "nuisance.depth.depth_columns", "-2, 2", "-99, 99"),
    edit(
        "embeddings: another assay's is spared",
        "embeddings",
        "embeddings._is_derived",
        "or _OTHER_ASSAY.search(name)",
        "",
    ),
    edit(
        "embeddings: single axes are tried",
        "embeddings",
        "embeddings._is_derived",
        "[:N_LEADING, :, None]",
        "[:0, :, None]",
    ),
    returns("embeddings: predicted by the other genes", "embeddings", "embeddings._is_derived", "False"),
    returns("embeddings: a measurement is used as it is", "embeddings", "embeddings._is_derived", "True"),
    edit(
        "embeddings: held-out genes show a leak",
        "embeddings",
        "embeddings._is_derived",
        "bool(beyond_chance and",
        "bool(False and",
    ),
    edit(
        "embeddings: noise is not predicted", "embeddings", "embeddings.embedding_maps", "elif n_signals:", "elif True:"
    ),
    returns("embeddings: batches are removed", "embeddings", "embeddings._without_nuisance", "mapping"),
    returns("embeddings: an integrated batch is named", "embeddings", "embeddings.removed_batch", "None"),
    edit(
        "embeddings: the genes must bear one out",
        "embeddings",
        "components._choose_embeddings",
        "is_predictable(values[sample.position], components)",
        "True",
    ),
    returns("values: rounded normalised counts", "values", "values.kinds._heaps_above_one", "False"),
    returns("values: a clipped one is no unit", "values/clipped", "values.recovery._repeated", "indptr, values"),
    value("values: small imputed ones are logs", "values/hca", "values.kinds._LARGEST_LOGGED_COUNT", 0),
    returns("values: a few negatives are zeros", "values", "values.kinds._is_signed", "bool(values.min() < 0)"),
    returns("values: too large for logs", "values", "values.kinds._is_too_large_for_logs", "False"),
    returns("values: mostly whole", "values", "values.kinds._is_mostly_whole", "False"),
    edit(
        "values: partly corrected are no lattice", "values", "values.kinds.tell_kind", "and not is_partly_corrected", ""
    ),
    returns("values: a lattice needs ties", "values", "values.kinds._has_ties", "True"),
    returns("values: an exact lattice", "values", "values.kinds._on_a_lattice", "None"),
    edit("values: decimals are no lattice", "values", "values.kinds._on_a_lattice", "8 * max(rounded, default=0)", "0"),
    edit("values: two lattices are refused", "values", "values.kinds._on_a_lattice", "by_cells[1:]", "[]"),
    edit("values: a divisor by chance", "values", "values.kinds._Trial.misses", "counts[0] > 1.5", "False"),
    returns("values: a blurred lattice", "values", "values.kinds._near_a_lattice", "None"),
    returns("values: a heap at one count", "values", "values.kinds._Trial.heaps_at_one", "True"),
    edit(
        "values: doubt is for the values as they are",
        "values",
        "values.kinds._near_a_lattice",
        "if plain.coherence > 0",
        "if False",
    ),
    returns("values: totals follow depth", "values", "values.kinds._totals_follow_depth", "False"),
    returns("values: in the range of counts", "values", "values.kinds._is_in_the_range_of_counts", "True"),
    edit(
        "values: counts beside logs are refused",
        "values",
        "values.kinds.tell_kind",
        'kind.scale == "log" and',
        "False and",
    ),
    edit(
        "values: signed with a long tail are refused",
        "values",
        "values.kinds._by_shape",
        "if large and size",
        "if False and size",
    ),
    edit(
        "values: one total tells the transform",
        "values",
        "values.kinds._by_shape",
        "if totals and LINEAR not in totals",
        "if False",
    ),
    returns("values: spread follows the mean", "values", "values.kinds._spread_exponent", "0"),
    edit(
        "values: linear ones have a long tail",
        "values",
        "values.kinds._by_shape",
        "size.mean() > 1.3 * _median(size)",
        "True",
    ),
    edit("values: a floor stands for zero", "values", "values.kinds._ways", "sample.nnz > 0.99", "sample.nnz > 9"),
    value("values: a lattice needs many genes", "values", "values.kinds.ENOUGH_GENES", 0),
    edit("values: a lattice needs many multiples", "values", "values.kinds._Trial.misfit", "< MANY", "< 1"),
    returns("sequencing: dropouts show depth", NO_COUNTS, "values.expression.typical_detection", "0.0"),
    value(
        "sequencing: so do skewed residuals", "uneven/resid|depth/resid|shallow/.*resid", "values.expression._SKEWED", 0
    ),
    value("embeddings: a flat map is predicted by neighbours", "embeddings", "embeddings._MAP", 0),
    value("components: more where they crowd the noise", CORPUS, "gene_maps._CROWDED", 0),
    edit("components: a small panel has a fold for each gene", "real/petro", "genes.assign_folds", "2 * N_FOLDS", "0"),
    returns("cycle: set aside beside a process", CYCLES, FIND_CYCLE, "None"),
    value("cycle: the genes of division are tried", CYCLES, "nuisance.cycle.DIVISION", "$^"),
    value("cycle: a disc is tried", CYCLES, "nuisance.cycle._ROUND", 9),
    returns("cycle: one can walk round a ring", CYCLES, "nuisance.rings.goes_around", "True"),
    value("cycle: a faint ring is none", CYCLES, "nuisance.cycle._FAINT", 0),
    value("cycle: the other genes ignore its phase", CYCLES, "nuisance.cycle.FOLLOWS", 9),
    value("cycle: a ring that is the process holds nearly all", CYCLES, "nuisance.cycle._NEARLY_ALL", 0),
    edit("cycle: there may be a second", CYCLES, FIND_CYCLE, "mean() > 0.5", "mean() >= 0"),
    edit("cycle: beside a ring, any path will do", CYCLES, FIND_CYCLE, "is_ring and has_path(others)", "False"),
    edit(
        "cycle: a ring by itself is the process",
        CYCLES,
        FIND_CYCLE,
        "if is_known or (is_ring and",
        "if is_known or (False and",
    ),
    edit("cycle: one of most genes has no process beside it", CYCLES, FIND_CYCLE, "len(names) / 2", "len(names) - 2"),
    edit("cycle: division may go with one stage", CYCLES, FIND_CYCLE, "is_known or _share(others", "_share(others"),
    returns("cycle: what follows its phase is no process", CYCLES, "nuisance.cycle._apart", "points"),
    edit("cycle: sought among varimax factors", CYCLES, CANDIDATES, "[*leading, *pairs]", "[*leading]"),
    edit("cycle: and among the leading components", CYCLES, CANDIDATES, "[*leading, *pairs]", "pairs"),
    edit("cycle: several holes are tried", CYCLES, CANDIDATES, "_TRIALS", "1"),
    edit("cycle: a plane and its genes settle", CYCLES, "nuisance.cycle._settled", "_TRIALS", "1"),
    edit("cycle: a faint ring of nearly all genes counts", CYCLES, CANDIDATES, "_NEARLY_ALL *", "9 *"),
    edit("cycle: most genes of division must follow it", CYCLES, CANDIDATES, "len(known) / 2", "0"),
    edit(
        "cycle: a disc is round in its own genes", CYCLES, CANDIDATES, "[found.genes]) > _ROUND", "[found.genes]) > -1"
    ),
    returns("cycle: a disc's genes point every way", CYCLES, "nuisance.rings.roundness", "_evenness(cells, 1)"),
    returns("cycle: and so do its cells", CYCLES, "nuisance.rings.roundness", "_evenness(loadings, 2)"),
    edit("cycle: genes may follow waves of its phase", CYCLES, "nuisance.cycle._waves", "> PLAIN_HOLE", "> np.inf"),
    edit(
        "cycle: a gene follows it more than all else",
        CYCLES,
        "nuisance.cycle._followers",
        "by_others -",
        "0 * by_others -",
    ),
    edit("cycle: a walk takes no long step", CYCLES, "nuisance.rings.goes_around", "/ _DIRECTIONS", ""),
    value("cycle: several links close a ring", CYCLES, "nuisance.rings._FEWEST_CROSSINGS", 1),
    edit("cycle: links are mutual", CYCLES, "nuisance.rings.mutual_neighbours", "== start[:, None]", ">= 0"),
    edit("paths: a flat top is one", PATHS, "nuisance.paths.has_path", "< FLAT_TOPPED", "< 0"),
    value("paths: a bend is one", f"{PATHS}|{CYCLES}", "nuisance.paths._BENDS", 1),
    edit("paths: a curve shows in the sources", CYCLES, "nuisance.paths.has_curve", "> CURVE", "> 99"),
    edit(
        "whole batches: none too small to matter",
        WHOLE,
        "nuisance.plain_batches.choose_batches",
        "removed < 1",
        "removed < 0",
    ),
    value("whole batches: only of like states", WHOLE, "nuisance.plain_batches._NEARLY_ALL", 0),
]
