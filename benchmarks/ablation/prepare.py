"""The rules of `credtime.prepare` and `credtime.numerics`."""

from benchmarks.ablation.frame import Rule
from benchmarks.ablation.switches import Returns

RULES = [
    Rule(
        "components: weigh genes halfway to unit variance",
        [Returns("numerics.pca.gene_weights", "np.ones(len(variance))")],
        "real|simulated",
        in_recipe=True,
    ),
]
