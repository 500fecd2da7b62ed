"""Results in an AnnData. Plots, the report and the command line read them through the names here."""

from credtime.labels import DECIDED
from credtime.store.records import find_record, read_diagnostics, read_genes, read_record
from credtime.store.timing import read_timing

__all__ = ["DECIDED", "find_record", "read_diagnostics", "read_genes", "read_record", "read_timing"]
