"""The options, each described once. An option left at its default is not passed on, so the library's default holds."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from credtime.models.registry import MODELS

Model = StrEnum("Model", list(MODELS))  # type: ignore[misc]

YES_OR_NO = ("cycle", "measured")  # these have a --no- form, since their default is to decide


class Test(StrEnum):
    switchde = "switchde"
    trends = "trends"
    drivers = "drivers"
    lineage_differences = "lineage_differences"
    none = "none"


class Scale(StrEnum):
    counts = "counts"
    linear = "linear"
    log = "log"


class Side(StrEnum):
    rows = "rows"
    columns = "columns"


def _option(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Source = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT", help="h5ad, Zarr, rds, rda, loom, h5mu, FCS, a matrix folder, a 10x .h5, or a table."
    ),
]
Obs = Annotated[Path | None, _option("A table of the cells' metadata, matched by name.", "FILE")]
GenesIn = Annotated[Side | None, _option("Where a table has its genes: rows or columns.", "SIDE")]
Assay = Annotated[str | None, _option("The assay of an R object or an h5mu file. Default: RNA.", "NAME")]
Layer = Annotated[str | None, _option("The layer to read, X or raw. Default: the one with counts.", "NAME")]
ScaleOf = Annotated[Scale | None, _option("counts, linear or log. Default: told from the values.", "SCALE")]
Scheduler = Annotated[str | None, _option("A Dask scheduler whose workers can read INPUT.", "ADDRESS")]

Out = Annotated[Path | None, _option("The folder for the results. Default: named after INPUT.", "DIR", "--out", "-o")]
Basis = Annotated[str | None, _option("The embedding to draw the cells on, such as umap.", "KEY")]
Color = Annotated[str | None, _option("A metadata column to colour the cells by.", "COLUMN")]
ReportColumns = Annotated[
    list[str] | None, _option("More metadata for the report to hold, or donors to show by name, as A,B.", "COLUMNS")
]
Overwrite = Annotated[bool, _option("Replace files that credtime did not write.", None, "--overwrite")]
Strict = Annotated[bool, _option("Exit with 3 if the verdict is 'unreliable'.", None, "--strict")]
Quiet = Annotated[bool, _option("Show only warnings and errors.", None, "--quiet", "-q")]

ModelOf = Annotated[Model, _option(f"{', '.join(MODELS)}. Default: trajectory.", "NAME")]
Root = Annotated[
    list[str] | None, _option("The start: a cell, column=value, or a gene that is high there. Repeatable.", "ROOT")
]
Starts = Annotated[
    list[str] | None,
    _option("One of several starts, in place of --root. Repeatable. (trajectory)", "START", "--starts", "--start"),
]
Adjust = Annotated[
    str | None, _option("Nuisance columns to remove, such as 'donor + batch', or '' for none.", "FORMULA")
]
MaskVar = Annotated[str | None, _option("The genes to use: a column of var, or a file of names.", "GENES")]
Key = Annotated[str, _option("The name of the fit's columns. Default: pseudotime.", "NAME")]
Seed = Annotated[int, _option("The random seed. Default: 0.", "N")]

Branches = Annotated[str | None, _option("The most lineages, 1 for a line, or auto; in mfa also names, as A,B.", "N")]
Ends = Annotated[
    list[str] | None, _option("An end state, given like a root. Repeatable. (trajectory)", "END", "--ends", "--end")
]
Tree = Annotated[str | None, _option("Which ends are sisters, as '((A,B),C)'. (trajectory)", "TREE")]
PlaceAll = Annotated[bool, _option("Give a time even to cells that do not belong. (trajectory)", None, "--place-all")]
Labels = Annotated[str | None, _option("Labels to name the lineages after. (trajectory)", "COLUMN")]
Cycle = Annotated[bool | None, _option("Settle whether it is a loop. (trajectory)", None, "--cycle/--no-cycle")]
CaptureTime = Annotated[str | None, _option("When cells were collected. (trajectory, phenopath)", "COLUMN")]
Unspliced = Annotated[str | None, _option("The layer of unspliced counts, or 'none'. (trajectory)", "LAYER")]
UseRep = Annotated[list[str] | None, _option("An embedding to fit. Repeatable. (trajectory, pseudogp)", "KEY")]
Monotone = Annotated[bool, _option("Curves only rise or fall. (trajectory, pseudogp)", None, "--monotone")]
Smoothing = Annotated[tuple[float, float] | None, _option("The prior on smoothness. (pseudogp)", "SHAPE RATE")]
NDims = Annotated[int | None, _option("How many columns of each embedding to fit. (pseudogp)", "N")]
Markers = Annotated[
    str | None, _option("A marker table, or genes with commas between. (ouija)", "PANEL", "--markers", "--genes")
]
Modalities = Annotated[list[str] | None, _option("A table in obsm with more markers. Repeatable. (ouija)", "KEY")]
Survival = Annotated[tuple[str, str] | None, _option("Columns of survival time and event. (phenopath)", "TIME EVENT")]
Age = Annotated[str | None, _option("Ages in years, which bound imputed survival. (phenopath)", "COLUMN")]
TimeUnit = Annotated[str | None, _option("Of survival: days, weeks, months or years. (phenopath)", "UNIT")]
Dimensions = Annotated[int | None, _option("Latent dimensions. (phenopath)", "N")]
Rank = Annotated[int | None, _option("A low rank for the interactions of many covariates. (phenopath)", "N")]
BranchGenes = Annotated[list[str] | None, _option("Markers of a branch. Repeatable. (mfa)", "BRANCH=GENE,GENE")]
BranchPrior = Annotated[tuple[float, float] | None, _option("The prior on branch genes. (mfa)", "SHAPE RATE")]
Inference = Annotated[str | None, _option("gibbs or variational. (mfa, phenopath)", "NAME")]

Family = Annotated[str | None, _option("The noise of --test trends: nb, gaussian or tobit.", "NAME")]
TestOf = Annotated[Test | None, _option("switchde (default), trends, drivers, lineage_differences or none.", "NAME")]
Covariates = Annotated[
    str | None, _option("Conditions to compare. In phenopath and cgplvm, the model's own.", "FORMULA")
]
Control = Annotated[
    list[str] | None, _option("Compare each value of --covariates with this one, or with 'NT*'. Repeatable.", "VALUE")
]
SampleKey = Annotated[str | None, _option("The column of donors, which are the replicates, or '' for cells.", "COLUMN")]
Lineage = Annotated[str | None, _option("Test this lineage only.", "NAME")]
MinEffect = Annotated[float | None, _option("Test for a change of more than this, in log2.", "SIZE")]
NGroups = Annotated[int | None, _option("Group the genes' curves into this many. Default: chosen.", "N")]
Measured = Annotated[
    bool | None,
    _option(
        "Whether the times were measured, and not made from these genes. Default: guessed.",
        None,
        "--measured/--no-measured",
    ),
]
Lineages = Annotated[list[str] | None, _option("A lineage to compare. Repeatable. (drivers)", "NAME")]
Fork = Annotated[str | None, _option("Compare what leaves this segment of edges.csv. (drivers)", "SEGMENT")]
LineageKey = Annotated[str | None, _option("A column of lineages that you bring. (drivers)", "COLUMN")]
FatesKey = Annotated[
    list[str] | None, _option("Another tool's lineage weights: a table, or columns. Repeatable.", "NAME")
]
Features = Annotated[
    list[str] | None, _option("Test a table of obsm, or columns, in place of genes. Repeatable.", "NAME")
]
GeneSets = Annotated[Path | None, _option("Gene sets to test for enrichment, as GMT.", "FILE")]
ZeroInflated = Annotated[bool, _option("Model dropout, in mfa or else in switchde.", None, "--zero-inflated")]
Published = Annotated[bool, _option("Fit the published model, or else the published switchde.", None, "--published")]
TimeKey = Annotated[
    str, _option("The metadata column of times. Default: pseudotime.", "COLUMN", "--time-key", "--time")
]
Reference = Annotated[Path, _option("An earlier run's folder, or its result.h5ad.", "RESULT")]
