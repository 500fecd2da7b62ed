"""The commands: options in, one job out."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from credtime import __version__
from credtime.cli import _options as o

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_FOLDERS = {"run": "credtime", "genes": "genes", "project": "projected"}


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  credtime {line}" for line in lines)  # \b keeps the lines apart


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"credtime {__version__}")
        raise typer.Exit


@app.callback(epilog=_examples("demo", "run counts.h5ad -o results --root cell_type=stem", "run --help"))
def credtime(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Single-cell pseudotime with intervals and p-values that hold.

    Exit codes: 0 done, 1 failed, 2 bad input, 3 unreliable fit (with --strict), 130 interrupted.
    """


@app.command(epilog=_examples("demo", "demo -o first-look"))
def demo(out: o.Out = Path("credtime-demo"), overwrite: o.Overwrite = False, quiet: o.Quiet = False) -> None:
    """Find the three fates of a simulated tissue, and write a report.

    Nothing is downloaded. The results go to the folder credtime-demo, unless -o names another.
    """
    _carry_out("demo", locals())


@app.command(
    epilog=_examples(
        "run counts.h5ad -o results --root AAACCTG-1",
        "run counts.csv --obs cells.csv -o results --root day=0 --adjust batch",
        "run seurat.rds -o results --root CD34 --labels cell_type --gene-sets go.gmt",
        "run screen.h5ad -o results --root cell_type=stem --covariates target --control NT",
        "run counts.h5ad -o results --model ouija --markers markers.csv",
        "run counts.h5ad -o results --model phenopath --covariates treated --sample-key donor",
    )
)
def run(
    source: o.Source,
    out: o.Out = None,
    root: o.Root = None,
    model: o.ModelOf = o.Model["trajectory"],
    obs: o.Obs = None,
    genes_in: o.GenesIn = None,
    assay: o.Assay = None,
    layer: o.Layer = None,
    scale: o.ScaleOf = None,
    adjust: o.Adjust = None,
    mask_var: o.MaskVar = None,
    branches: o.Branches = None,
    starts: o.Starts = None,
    ends: o.Ends = None,
    tree: o.Tree = None,
    place_all: o.PlaceAll = False,
    labels: o.Labels = None,
    cycle: o.Cycle = None,
    capture_time: o.CaptureTime = None,
    unspliced: o.Unspliced = None,
    use_rep: o.UseRep = None,
    monotone: o.Monotone = False,
    smoothing: o.Smoothing = None,
    n_dims: o.NDims = None,
    genes: o.Markers = None,
    modalities: o.Modalities = None,
    branch_genes: o.BranchGenes = None,
    branch_prior: o.BranchPrior = None,
    survival: o.Survival = None,
    age: o.Age = None,
    time_unit: o.TimeUnit = None,
    dimensions: o.Dimensions = None,
    rank: o.Rank = None,
    inference: o.Inference = None,
    test: o.TestOf = None,
    family: o.Family = None,
    covariates: o.Covariates = None,
    control: o.Control = None,
    sample_key: o.SampleKey = None,
    min_effect: o.MinEffect = None,
    n_groups: o.NGroups = None,
    zero_inflated: o.ZeroInflated = False,
    published: o.Published = False,
    gene_sets: o.GeneSets = None,
    basis: o.Basis = None,
    color: o.Color = None,
    report_columns: o.ReportColumns = None,
    key: o.Key = "pseudotime",
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
    strict: o.Strict = False,
    quiet: o.Quiet = False,
) -> None:
    """Find the shape and the times, test the genes, and write a report.

    DIR gets report.html, cells.csv, genes.csv and result.h5ad. With several lineages or routes,
    it also gets edges.csv, ends.csv, drivers.csv and trend_groups.csv.
    """
    _carry_out("run", locals())


@app.command(
    epilog=_examples(
        "genes cells.h5ad -o genes --time-key dpt_pseudotime",
        "genes counts.csv --obs cells.csv -o genes --time-key hours --test trends",
        "genes cells.h5ad -o genes --covariates treated --sample-key donor",
        "genes results/result.h5ad -o pair --test drivers --lineages Alpha --lineages Beta",
    )
)
def genes(
    source: o.Source,
    out: o.Out = None,
    time_key: o.TimeKey = "pseudotime",
    measured: o.Measured = None,
    test: o.TestOf = None,
    family: o.Family = None,
    obs: o.Obs = None,
    genes_in: o.GenesIn = None,
    assay: o.Assay = None,
    layer: o.Layer = None,
    scale: o.ScaleOf = None,
    adjust: o.Adjust = None,
    mask_var: o.MaskVar = None,
    lineage: o.Lineage = None,
    lineages: o.Lineages = None,
    fork: o.Fork = None,
    lineage_key: o.LineageKey = None,
    fates_key: o.FatesKey = None,
    features: o.Features = None,
    covariates: o.Covariates = None,
    control: o.Control = None,
    sample_key: o.SampleKey = None,
    min_effect: o.MinEffect = None,
    n_groups: o.NGroups = None,
    zero_inflated: o.ZeroInflated = False,
    published: o.Published = False,
    gene_sets: o.GeneSets = None,
    report_columns: o.ReportColumns = None,
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
) -> None:
    """Test genes along times that you bring.

    They may be another tool's pseudotime, real hours, or an earlier fit in a result.h5ad.
    """
    _carry_out("genes", locals())


@app.command(epilog=_examples("project new.h5ad --reference results -o projected"))
def project(
    source: o.Source,
    reference: o.Reference,
    out: o.Out = None,
    obs: o.Obs = None,
    genes_in: o.GenesIn = None,
    assay: o.Assay = None,
    layer: o.Layer = None,
    place_all: o.PlaceAll = False,
    basis: o.Basis = None,
    color: o.Color = None,
    report_columns: o.ReportColumns = None,
    key: o.Key = "pseudotime",
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
    strict: o.Strict = False,
    quiet: o.Quiet = False,
) -> None:
    """Place new cells on an earlier fit.

    Those that are unlike any of its cells are outside, and many such lower the verdict.
    """
    _carry_out("project", locals())


def _carry_out(command: str, options: dict[str, Any]) -> None:
    from credtime.cli._terminal import UNRELIABLE, printable, terminal

    strict, quiet = options.pop("strict", False), options.pop("quiet")
    unset = [name for name, value in options.items() if value is None or (value is False and name not in o.YES_OR_NO)]
    given = {name: getattr(value, "value", value) for name, value in options.items() if name not in unset}
    with terminal(quiet=quiet):
        from credtime.cli import _jobs
        from credtime.cli._cluster import cluster
        from credtime.cli._wording import as_typed
        from credtime.io._folder import own_folder
        from credtime.runtime.reuse import reusing

        given["command"] = as_typed(command, given)
        job: Callable[..., _jobs.Outcome] = getattr(_jobs, command)
        if "out" in given:
            folder: AbstractContextManager[Path] = nullcontext(given.pop("out"))
        else:
            stem = Path(given["source"].absolute().name.removesuffix(".gz")).stem
            folder = own_folder(f"{stem}-{_FOLDERS[command]}", given["source"])
        with folder as out, cluster(given.get("scheduler")), reusing():
            outcome = job(out=out, **given)
    if not quiet:
        typer.echo(printable(outcome.summary))
    if strict and outcome.verdict == "unreliable":
        raise typer.Exit(UNRELIABLE)
