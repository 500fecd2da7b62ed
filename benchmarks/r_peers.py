"""The thesis's R packages and Slingshot.

Each runs live where ``Rscript`` can load it; ``R_LIBS`` may name a further library. Otherwise its recorded speed is
scaled to this machine by a sorting test, and is marked as an estimate.
"""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import effective_draws, slowness
from benchmarks.plain_phenopath import iterations_needed

# Only ``call`` is timed, so neither loading the package nor passing the arrays counts against R.
_SCRIPT = """
suppressPackageStartupMessages(library({package}))
for (name in sub(".csv", "", dir(pattern = "csv$"), fixed = TRUE))
  assign(name, drop(as.matrix(read.csv(paste0(name, ".csv"), header = FALSE))))
set.seed(1)
{before}
spent <- system.time(fit <- {call})
write(c(spent[["elapsed"]], spent[["user.self"]] + spent[["sys.self"]]), "seconds")
write.table({answer}, "answer", row.names = FALSE, col.names = FALSE, na = "nan")
"""
_STAN_TIMES = "rstan::extract(fit, 't', permuted = FALSE)[, 1, ]"


class Run(NamedTuple):
    answer: np.ndarray
    wall: float
    cpu: float


class Speed(NamedTuple):
    """Units of work, such as genes or effective draws, in a CPU second."""

    rate: float
    source: str  # "live" or "estimate"

    @classmethod
    def recorded(cls, rate: float) -> "Speed":
        return cls(rate / slowness(), "estimate")


@cache
def installed(package: str) -> bool:
    check = ["Rscript", "-e", f"quit(status = !requireNamespace('{package}', quietly = TRUE))"]
    return shutil.which("Rscript") is not None and subprocess.run(check, capture_output=True).returncode == 0


def run(package: str, call: str, answer: str = "0", before: str = "", **arrays: Any) -> Run:
    """Time the R expression ``call``, which sees the arrays by name. ``answer`` reads its value, ``fit``."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key, values in arrays.items():
            np.savetxt(folder / f"{key}.csv", np.asarray(values, float), "%.8g", ",")
        (folder / "run.R").write_text(_SCRIPT.format(package=package, before=before, call=call, answer=answer))
        done = subprocess.run(["Rscript", "run.R"], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"R's {package} failed:\n{done.stderr[-2000:]}")
        return Run(np.loadtxt(folder / "answer"), *np.loadtxt(folder / "seconds"))


def switchde(values: np.ndarray, time: Any, recorded: float, zero_inflated: bool = False) -> Speed:
    """Genes a second, on as many of the cells × genes ``values`` as take R about five seconds."""
    if not installed("switchde"):
        return Speed.recorded(recorded)
    genes = values[:, :: max(1, round(values.shape[1] / recorded / 5))].T
    call = f"switchde({{}}, time, zero_inflated = {str(zero_inflated).upper()})"
    timed = run("switchde", call.format("genes"), before=call.format("genes[1:2, ]"), genes=genes, time=time)
    return Speed(len(genes) / timed.cpu, "live")


def ouija(logs: np.ndarray, strengths: list[float]) -> Speed:
    """Effective draws a second on the myoblasts. A short first run keeps Stan's compilation out of the time."""
    if not installed("ouija"):
        return Speed.recorded(7.0)
    call = "ouija(logs, switch_strengths = strengths, iter = {}, thin = 1, refresh = 0)$fit"
    timed = run("ouija", call.format(2000), _STAN_TIMES, call.format(10), logs=logs, strengths=strengths)
    return Speed(effective_draws(timed.answer[None]) / timed.cpu, "live")


def pseudogp(points: np.ndarray) -> Speed:
    """As `ouija`, on the myoblasts' embedding."""
    if not installed("pseudogp"):
        return Speed.recorded(2.0)
    call = "fitPseudotime(x, initialise_from = 'pca', smoothing_alpha = 30, smoothing_beta = 5, iter = {}, refresh = 0)"
    timed = run("pseudogp", call.format(1000), _STAN_TIMES, call.format(10), x=points)
    return Speed(effective_draws(timed.answer[None]) / timed.cpu, "live")


def mfa(logs: np.ndarray) -> Speed:
    """Effective draws a second on the package's example."""
    if not installed("mfa"):
        return Speed.recorded(2.1)
    timed = run("mfa", "mfa(logs)", "fit$traces$pst_trace", "mfa(logs, iter = 10)", logs=logs)
    return Speed(effective_draws(timed.answer[None]) / timed.cpu, "live")


def phenopath(logs: np.ndarray, covariate: Any, recorded_iteration: float) -> tuple[Speed, int]:
    """Fits a second, and the iterations that one takes. ``recorded_iteration`` is in seconds."""
    if not installed("phenopath"):
        iterations = iterations_needed(logs, covariate)
        return Speed.recorded(1 / (iterations * recorded_iteration)), iterations
    call = "phenopath(logs, x, thin = 1, verbose = FALSE)"
    timed = run("phenopath", call, "length(fit$elbos)", logs=logs, x=covariate)
    return Speed(1 / timed.cpu, "live"), int(timed.answer)


def slingshot(points: np.ndarray, clusters: np.ndarray, first: int) -> Run:
    """From the cluster ``first``. The answer has each cell's time, and then its fates."""
    call = f"slingshot(points, clusterLabels = as.character(clusters), start.clus = '{first}', approx_points = 150)"
    answer = "cbind(slingPseudotime(fit, na = FALSE), slingCurveWeights(fit, as.probs = TRUE))"
    timed = run("slingshot", call, answer, "loadNamespace('igraph')", points=points, clusters=clusters)
    times, fates = np.split(timed.answer, 2, axis=1)
    return timed._replace(answer=np.column_stack([np.sum(times * fates, axis=1), fates]))
