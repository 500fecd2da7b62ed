"""Every public function, plot, command and reader, on inputs of three odd shapes.

``python -m benchmarks.sweep [quick | functions | commands | readers]``. Each table ends in its worst gap: the largest
multiple of the yardstick, which for functions and commands is scanpy's way from the same counts to their components.
"""

import io
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

import credtime as ct
from benchmarks import readers as reader_benchmark
from benchmarks.common import run_parts, show, simulated_file, timed
from benchmarks.scale import command

Calls = dict[str, Callable[[], Any]]


class Shape(NamedTuple):
    n_cells: int
    n_genes: int
    mean_count: float

    def __str__(self) -> str:
        return f"{self.n_cells:,} × {self.n_genes:,}"

    def cells(self) -> AnnData:
        settings = {"branches": 3, "donors": 8, "donor_sd": 0.08, "on_off_modules": 1, "rng": 4711}
        adata = anndata.read_h5ad(simulated_file(self.n_cells, self.n_genes, mean_count=self.mean_count, **settings))
        adata.obs["treated"] = adata.obs["donor"].cat.codes % 2 == 0
        months = np.random.default_rng(0).weibull(1.5, adata.n_obs)
        adata.obs["months"], adata.obs["died"] = np.minimum(months, 1), months < 1
        return adata

    def course(self) -> AnnData:
        """With unspliced counts and capture times."""
        settings = {"branches": 3, "dynamic": 0.6, "lead": 0.1, "rng": 4712}
        adata = anndata.read_h5ad(simulated_file(self.n_cells, self.n_genes, mean_count=self.mean_count, **settings))
        adata.obs["hours"] = 24 * np.round(3 * adata.obs["true_time"])
        return adata

    def atlas(self) -> AnnData:
        """A quarter of the cells follow a process of their own, which starts at ``uns["other"]``."""
        own, other = (
            anndata.read_h5ad(simulated_file(n_cells, self.n_genes, mean_count=self.mean_count, **settings))
            for n_cells, settings in [(3 * self.n_cells // 4, {"branches": 3}), (self.n_cells // 4, {"rng": 4713})]
        )
        adata = anndata.concat([own, other], index_unique="-")
        adata.uns = {"root": f"{own.uns['root']}-0", "other": list(other.obs["true_time"].nsmallest(10).index + "-1")}
        return adata

    def screen(self) -> AnnData:
        targets = max(self.n_cells // 300, 6)
        return ct.simulate.screen(self.n_cells, self.n_genes, targets=targets, mean_count=self.mean_count, rng=4714)


SMALL, WIDE, LONG = Shape(450, 350, 2.5), Shape(3300, 17_000, 0.06), Shape(70_000, 900, 0.25)
YARDSTICK = "scanpy: logs and PCA"


def components(adata: AnnData) -> None:
    adata = AnnData(adata.X.copy())
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata)


def markers(adata: AnnData) -> list[str]:
    switches = adata.var["kind"] == "switch"
    return list(adata.var_names[np.argsort(-adata.X.sum(axis=0).A1 * switches.to_numpy())[:12]])


def fits(a: AnnData) -> Calls:
    """In an order in which each finds the results that it needs. A name starts with that of its function."""
    root, tl = a.uns["root"], ct.tl

    def stored_as(matrix: Any) -> AnnData:
        return AnnData(matrix, a.obs[["donor"]].copy(), a.var[[]])

    by_gene, dense = stored_as(a.X.tocsc()), stored_as(a.X.toarray())
    return {
        "tl.trajectory": partial(tl.trajectory, a, root=root, branches=3),
        "tl.trajectory, auto": partial(tl.trajectory, a, root=root, key_added="auto"),
        "tl.trajectory, line": partial(tl.trajectory, a, root=root, branches=1, key_added="line"),
        "tl.trajectory, cycle": partial(tl.trajectory, a, cycle=True, key_added="cycle"),
        "tl.trajectory, CSC": partial(tl.trajectory, by_gene, root=root),
        "tl.trajectory, dense": partial(tl.trajectory, dense, root=root),
        "tl.trends, dense": partial(tl.trends, dense),
        "tl.project": partial(tl.project, a, reference=a, key_added="again"),
        "tl.ouija": partial(tl.ouija, a, genes=markers(a), root=root, key_added="ouija"),
        "tl.pseudogp": partial(tl.pseudogp, a, use_rep="line_pca", root=root, key_added="gp"),
        "tl.mfa": partial(tl.mfa, a, root=root, key_added="mfa"),
        "tl.mfa, published": partial(tl.mfa, a, root=root, published=True, key_added="forked"),
        "tl.phenopath": partial(tl.phenopath, a, covariates="treated", root=root, key_added="pheno"),
        "tl.phenopath, survival": partial(tl.phenopath, a, survival=("months", "died"), root=root, key_added="lives"),
        "tl.cgplvm": partial(tl.cgplvm, a, covariates="treated", root=root, key_added="cgplvm"),
        "tl.stability, 3 fits": partial(tl.stability, a, n_fits=3),
    }


def questions(a: AnnData) -> Calls:
    tl, sets = ct.tl, {f"set{i}": list(a.var_names[i :: a.n_vars // 15 + i]) for i in range(50)}
    on_a_line = partial(tl.switchde, a, time_key="line")
    return {
        "tl.switchde": partial(tl.switchde, a),
        "tl.switchde, line": partial(on_a_line, key_added="straight"),
        "tl.switchde, zero-inflated": partial(on_a_line, zero_inflated=True, key_added="zeros"),
        "tl.switchde, published": partial(on_a_line, published=True, key_added="published"),
        "tl.switchde, after ouija": partial(tl.switchde, a, time_key="ouija", key_added="of_ouija"),
        "tl.switchde, after mfa": partial(tl.switchde, a, time_key="mfa", key_added="of_mfa"),
        "tl.trends": partial(tl.trends, a),
        "tl.trends, Tobit": partial(tl.trends, a, family="tobit", key_added="tobit"),
        "tl.trends, another tool's time": partial(tl.trends, a, time_key="true_time", measured=False, key_added="own"),
        "tl.trends, conditions": partial(tl.trends, a, covariates="treated", key_added="differ"),
        "tl.drivers": partial(tl.drivers, a),
        "tl.lineage_differences": partial(tl.lineage_differences, a),
        "tl.cluster_trends": partial(tl.cluster_trends, a),
        "tl.curves": partial(tl.curves, a),
        "tl.enrichment": partial(tl.enrichment, a, gene_sets=sets),
        "tl.gene_order": partial(tl.gene_order, a),
        "tl.impute": partial(tl.impute, a, genes=markers(a), key="zeros"),
        "tl.patterns": partial(tl.patterns, a, key="cgplvm"),
        "tl.predictive": partial(tl.predictive, a, key="gp"),
        "tl.states": partial(tl.states, a, time_key="line"),
        "tl.progression": partial(tl.progression, a, covariates="treated"),
        "tl.cell_order": partial(tl.cell_order, a, cells=list(a.obs_names[:200])),
    }


def other_inputs(a: AnnData) -> Calls:
    """Features in place of genes, and another tool's fates."""
    a.obsm["scores"] = pd.DataFrame(a.X[:, :50].toarray(), a.obs_names).add_prefix("score")
    a.obsm["their_fates"] = pd.get_dummies(a.obs["true_branch"], prefix="fate", dtype=float)
    tests = (ct.tl.trends, ct.tl.switchde, ct.tl.drivers)
    theirs = {"time_key": "true_time", "fates_key": "their_fates", "key_added": "theirs"}
    return {
        **{f"tl.{test.__name__}, 50 features": partial(test, a, features="scores") for test in tests},
        "tl.drivers, another tool's fates": partial(ct.tl.drivers, a, **theirs),
    }


def courses(a: AnnData) -> Calls:
    return {
        "tl.trajectory, no root but unspliced counts": partial(ct.tl.trajectory, a, key_added="directed"),
        "tl.trajectory, ages": partial(ct.tl.trajectory, a, root=a.uns["root"], capture_time="hours"),
        "tl.direction": partial(ct.tl.direction, a),
        "tl.drivers, in hours": partial(ct.tl.drivers, a, time_key="pseudotime_clock"),
        "tl.project, ages": partial(ct.tl.project, a, reference=a, key_added="again"),
        "pl.clock": partial(draw, "clock", a),
    }


def atlases(a: AnnData) -> Calls:
    fit, root = partial(ct.tl.trajectory, a), a.uns["root"]

    def ends() -> pd.DataFrame:
        return a.uns["pseudotime"]["ends"]

    return {
        "tl.trajectory, foreign cells": partial(fit, root=root),
        "tl.trajectory, corrected": lambda: fit(root=root, ends=ends().head(2), key_added="corrected"),
        "tl.trajectory, two starts": partial(fit, root={"own": root, "other": a.uns["other"]}, key_added="both"),
        "tl.trends, two starts": partial(ct.tl.trends, a, time_key="both"),
        "tl.rename": lambda: ct.tl.rename(a, {ends().index[0]: "First"}),
    }


def screens(a: AnnData, folder: Path) -> Calls:
    against = {"covariates": "target", "control": "NT"}
    tests = (ct.tl.progression, ct.tl.switchde, ct.tl.trends)
    return {
        "tl.trajectory, a screen": partial(ct.tl.trajectory, a, root=a.uns["root"]),
        **{f"tl.{test.__name__}, a screen": partial(test, a, **against) for test in tests},
        "pl.screen": partial(draw, "screen", a),
        "report.write, a screen": partial(ct.report.write, a, folder / "screen.html"),
    }


def draw(name: str, adata: AnnData, /, **keywords: Any) -> None:
    getattr(ct.pl, name)(adata, **keywords)
    plt.savefig(io.BytesIO(), format="png")
    plt.close("all")


def plots(a: AnnData) -> Calls:
    gene = markers(a)[0]
    needs: dict[str, dict[str, Any]] = {
        "gene": {"name": gene},
        "stream": {"color": "donor"},
        "gene_by_condition": {"gene": gene, "key": "pheno"},
        "consistency": {"time_key": "line"},
        **{name: {"key": "ouija"} for name in ("trace", "markers")},
        **{name: {"key": "pheno"} for name in ("interactions", "bound")},
        "predictive": {"key": "gp"},
        "branch_genes": {"key": "forked"},
        "weibull": {"key": "lives"},
    }
    names = [name for name in ct.pl.__all__ if name not in ("clock", "screen")]
    return {f"pl.{name}": partial(draw, name, a, **needs.get(name, {})) for name in names}


def the_rest(a: AnnData, folder: Path) -> Calls:
    simulate, (n_cells, n_genes) = ct.simulate, a.shape
    few = min(n_genes, 200)  # the thesis's models are simulated densely
    (folder / "sets.gmt").write_text("".join("\t".join([f"s{i}", "", *a.var_names[i::97]]) + "\n" for i in range(90)))
    pd.DataFrame({"gene": markers(a)}).to_csv(folder / "markers.csv", index=False)
    return {
        "report.write": partial(ct.report.write, a, folder / "report.html"),
        "io.write_table": lambda: ct.io.write_table(a.uns["drivers"]["table"], folder / "drivers.csv"),
        "io.read_gene_sets": partial(ct.io.read_gene_sets, folder / "sets.gmt"),
        "io.read_markers": partial(ct.io.read_markers, folder / "markers.csv"),
        "simulate.counts": partial(simulate.counts, n_cells, n_genes, mean_count=0.1),
        "simulate.markers": partial(simulate.markers, n_cells),
        **{f"simulate.{n}": partial(getattr(simulate, n), n_cells, few) for n in ("mfa", "phenopath", "survival")},
        "simulate.screen": partial(simulate.screen, n_cells, n_genes, mean_count=0.1),
        "simulate.cgplvm": partial(simulate.cgplvm, n_cells),
        **{f"datasets.{name}": getattr(ct.datasets, name) for name in ct.datasets.__all__},
    }


def not_swept(calls: Calls) -> set[str]:
    """The public functions that no call is named after. `benchmarks.readers` has ``read``."""
    public = {f"{part}.{name}" for part in ("tl", "pl", "io", "simulate") for name in getattr(ct, part).__all__}
    return public - {"io.read"} - {name.split(",")[0] for name in calls}


def functions(shapes: Sequence[Shape] = (SMALL, WIDE, LONG)) -> None:
    table: dict[str, dict[str, float]] = {}
    for shape in (SMALL, *shapes):  # the first round compiles and imports
        adata = shape.cells()
        with tempfile.TemporaryDirectory() as folder:
            calls = {YARDSTICK: partial(components, adata)} | fits(adata) | questions(adata) | plots(adata)
            calls |= the_rest(adata, Path(folder)) | other_inputs(adata)
            calls |= courses(shape.course()) | atlases(shape.atlas()) | screens(shape.screen(), Path(folder))
            if missing := not_swept(calls):
                raise SystemExit(f"The sweep lacks {', '.join(sorted(missing))}.")
            for name, call in calls.items():
                table.setdefault(name, {})[str(shape)] = timed(call).cpu
    show_with_gaps("CPU seconds of each function", table)


def commands(shapes: Sequence[Shape] = (SMALL, WIDE, LONG)) -> None:
    table: dict[str, dict[str, float]] = {}
    for shape in shapes:
        adata = shape.cells()
        with tempfile.TemporaryDirectory() as folder:
            adata.write_h5ad(source := f"{folder}/cells.h5ad")
            runs = {}
            for name, other in {"course": shape.course(), "atlas": shape.atlas(), "screen": shape.screen()}.items():
                other.write_h5ad(f"{folder}/{name}.h5ad")
                runs[name] = f"run {folder}/{name}.h5ad --root {other.uns['root']}"
            script = f"import scanpy as sc; a = sc.read({source!r}); sc.pp.normalize_total(a); sc.pp.log1p(a); "
            script += "sc.pp.highly_variable_genes(a, n_top_genes=2000); sc.pp.pca(a)"
            table.setdefault(YARDSTICK, {})[str(shape)] = command("-c", script)["CPU s"]
            run = f"run {source} --root {adata.uns['root']}"
            lines = {
                "run": run,
                "project": f"project {source} --reference {folder}/0",
                "genes": f"genes {source} --time-key true_time",
                "run, conditions": f"{run} --covariates treated",
                "run, direction and ages": f"{runs['course']} --capture-time hours",
                "run, foreign cells": runs["atlas"],
                "run, a screen": f"{runs['screen']} --covariates target --control NT",
                "run, ouija": f"{run} --model ouija --markers {','.join(markers(adata))}",
                **{f"run, {model}": f"{run} --model {model}" for model in ("pseudogp", "mfa")},
                **{f"run, {m}": f"{run} --model {m} --covariates treated" for m in ("phenopath", "cgplvm")},
                **({"demo": "demo"} if shape == SMALL else {}),
            }
            for at, (name, line) in enumerate(lines.items()):
                cost = command("-m", "credtime", *line.split(), "-o", f"{folder}/{at}", "--quiet")
                table.setdefault(name, {})[str(shape)] = cost["CPU s"]
    show_with_gaps("CPU seconds of each command, in a new process", table)


def show_with_gaps(title: str, table: dict[str, dict[str, float]]) -> None:
    seconds = pd.DataFrame(table).T
    gaps = (seconds / seconds.loc[YARDSTICK]).max(axis=1)
    show(title, seconds.assign(**{"worst gap": gaps}).reset_index(names="call").to_dict("records"))


def readers() -> None:
    for shape in (WIDE, LONG):  # half of the cells, since the tables are written with every zero
        reader_benchmark.compare(shape.n_cells // 2, shape.n_genes)


def quick() -> None:
    functions([SMALL])
    commands([SMALL])
    reader_benchmark.compare(SMALL.n_cells, SMALL.n_genes)


if __name__ == "__main__":
    quick() if sys.argv[1:] == ["quick"] else run_parts(functions, commands, readers)
