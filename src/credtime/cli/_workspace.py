"""A command's input and its output folder."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from anndata import AnnData

from credtime import io
from credtime.cli._summary import summary
from credtime.cli._tables import new_cell_columns, tables
from credtime.cli._terminal import said
from credtime.errors import InputError, listing
from credtime.fit import N_DRAWS
from credtime.io._containers import MOST_BYTES_IN_MEMORY, loaded, size
from credtime.io._files import extension, reading
from credtime.io._folder import (
    ENRICHMENT,
    FOR_R,
    OUTPUTS,
    REPORT,
    RESULT,
    check_folder,
    fingerprint,
    require_disk,
    staging,
)
from credtime.io._read import R_TYPES
from credtime.io._write import copies_matrices, drop_unwritable, result_bytes, write_result
from credtime.report import Results, Sample, Shared, named_columns, render
from credtime.runtime.machine import in_parallel, require_memory
from credtime.runtime.progress import log, step
from credtime.runtime.reuse import forget


class Outcome(NamedTuple):
    verdict: str
    summary: str


@dataclass(frozen=True)
class Workspace:
    out: Path
    command: str
    source: Path | None = None
    obs: Path | None = None
    gene_sets: Path | None = None
    genes_in: Any = None
    assay: str | None = None
    scheduler: str | None = None
    basis: str | None = None
    color: str | None = None
    report_columns: Sequence[str] = ()
    overwrite: bool = False
    made_from: str = ""

    @classmethod
    def take(cls, options: dict[str, Any], *other_inputs: Path) -> "Workspace":
        """Remove its own options from those given, and check the folder."""
        self = cls(**{field.name: options.pop(field.name) for field in fields(cls) if field.name in options})
        lists = [Path(options[name]) for name in ("genes", "mask_var") if name in options]
        inputs = tuple(path for path in (self.source, self.obs, self.gene_sets, *lists, *other_inputs) if path)
        # Which files there will be depends on the fit, so any that may be written is checked.
        names = [name for name in OUTPUTS if (name != FOR_R or self._from_r) and (name != ENRICHMENT or self.gene_sets)]
        check_folder(self.out, names, inputs, overwrite=self.overwrite)
        return replace(self, made_from=fingerprint(self.source)) if self.source else self

    @property
    def _from_r(self) -> bool:
        return self.source is not None and extension(self.source) in R_TYPES

    def read(self, layer: str | None, *, fits: bool = True, root: Any = (), genes: Any = ()) -> AnnData:
        """The input, with only the matrix that will be used in memory, and only if it is small."""
        assert self.source is not None
        with step("Reading"):
            matrices: Any = "dask" if self.scheduler else "disk"
            clues = {"genes_in": self.genes_in, "root": root, "genes": genes}
            adata = io.read(self.source, obs=self.obs, assay=self.assay, matrices=matrices, **clues)
            self._load(adata, layer or ("counts" if "counts" in adata.layers else "X"))
        log.info(f"Read {adata.n_obs:,} cells and {adata.n_vars:,} genes.")
        drop_unwritable(adata)
        self.check(adata, N_DRAWS if fits else 0)
        return adata

    def check(self, adata: AnnData, n_draws: int = N_DRAWS) -> None:
        require_disk(self.out, result_bytes(adata, n_draws))
        self._named_columns(adata)
        if self.basis and not {self.basis, f"X_{self.basis}"} & {"tree", *adata.obsm}:
            raise InputError(f"--basis {self.basis} is not an embedding of the input, which has {listing(adata.obsm)}.")

    def write(
        self, adata: AnnData, key: str, title: str | None = None, test: str | None = None, *, fitted: bool = True
    ) -> Outcome:
        adata.uns[key if fitted else test]["command"] = self.command
        forget()
        results = Results.of(adata, key, test)
        flat = tables(results)
        if not self.gene_sets:
            flat.pop(ENRICHMENT, None)
        writers = {name: partial(io.write_table, table) for name, table in flat.items()}
        if self._from_r:
            from credtime.io._r import write_r_table

            writers[FOR_R] = partial(write_r_table, new_cell_columns(results))
        names = [*writers, RESULT]
        if not copies_matrices(adata):
            log.info(f"{RESULT} holds the results without the large matrices, which stay in the input.")
        shared = Shared.of(results, self._named_columns(adata))
        held = shared.held.in_words(results.units, "--report-columns")
        lines = [
            *summary(results),
            f"Open {self.out / REPORT}",
            held,
            f"Beside it: {', '.join(names)}",
        ]
        with staging(self.out) as stage, step("Writing the results and the report"):
            # The report's cells are read first, since HDF5 reads nothing while it writes. The longest job leads.
            report = partial(self._write_report, shared, Sample.of(results), title, [REPORT, *names])
            jobs = {RESULT: partial(write_result, adata, made_from=self.made_from), REPORT: report, **writers}
            list(in_parallel(lambda name: jobs[name](stage / name), list(jobs)))
        return Outcome(results.verdict, "\n".join(lines))

    def _named_columns(self, adata: AnnData) -> list[str]:
        """Those that the report may show as they are. A name may itself hold a comma."""
        lists = [[text] if text in adata.obs else text.split(",") for text in self.report_columns]
        names = [name.strip() for names in lists for name in names if name.strip()]
        named_columns(adata.obs, names, "--report-columns")
        return names + named_columns(adata.obs, [self.color] if self.color else [], "--color")

    def _write_report(self, shared: Shared, sample: Sample, title: str | None, files: list[str], path: Path) -> None:
        title = title or (self.source or self.out).absolute().name
        page = render(shared, title, basis=self.basis, color=self.color, notes=said(), files=files, sample=sample)
        path.write_bytes(page)

    def _load(self, adata: AnnData, layer: str) -> None:
        matrix = adata.X if layer == "X" else adata.layers.get(layer)
        if matrix is None or self.source is None:
            return
        if self.scheduler:
            if not hasattr(matrix, "dask"):
                raise InputError(f"--scheduler needs an h5ad file or a Zarr store. Convert {self.source} to one.")
            return
        # A matrix stored by gene cannot be read by cell, so it would be loaded again for every step.
        if size(matrix) > MOST_BYTES_IN_MEMORY and getattr(matrix, "format", "") != "csc":
            return
        require_memory(size(matrix), f"Reading {self.source}", "Save the matrix as CSR, which can stay on disk.")
        with reading(self.source, "a matrix"):
            if layer == "X":
                adata.X = loaded(matrix)
            else:
                adata.layers[layer] = loaded(matrix)
