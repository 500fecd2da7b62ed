"""Putting the page together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import jinja2
import numpy as np

from credtime.prepare.formula.design import column
from credtime.report._libraries import scripts
from credtime.report._packs import Packs
from credtime.report._parts import Listing, Section, counted
from credtime.report._results import Results
from credtime.report._shared import Shared
from credtime.report.explorer.payload import pack_explorer
from credtime.report.explorer.sample import Sample
from credtime.report.sections.checks import check_sections, checks
from credtime.report.sections.conditions import condition_test
from credtime.report.sections.direction import direction_sections
from credtime.report.sections.drivers import driver_sections, group_sections
from credtime.report.sections.features import feature_sections
from credtime.report.sections.finding import opening
from credtime.report.sections.gene_sets import gene_set_sections
from credtime.report.sections.genes import gene_test
from credtime.report.sections.lineages import lineage_sections
from credtime.report.sections.methods import methods
from credtime.report.sections.models import model_sections
from credtime.report.sections.progression import progression_sections
from credtime.report.sections.screen import screen_sections
from credtime.symbols import SYMBOL


def render(
    shared: Shared,
    title: str,
    *,
    basis: str | None,
    color: str | None,
    notes: Sequence[str] = (),
    files: Sequence[str] = (),
    sample: Sample | None = None,
) -> bytes:
    """The page. ``notes`` adds to the stored ones, and ``files`` names those that it is written with."""
    results, notes = shared.results, [shared.redactor.sentence(note) for note in notes]
    sample = sample or Sample.of(results)
    sample = replace(sample, problem=shared.redactor.sentence(sample.problem))
    color = color and column(results.adata.obs, color, "color").name
    drivers = list(driver_sections(results)) if results.has_order else []
    sections = [Section("Checks", "", "All but the share outside were measured on the cells that were fitted.")]
    if results.has_order:
        sections = [
            *lineage_sections(results, drivers[0].leading if drivers else {}, color),
            *direction_sections(results),
            *drivers,
            *_other_sections(results),
            *feature_sections(results),
        ]
    sections = [replace(part, tables=[_by_symbol(results, table) for table in part.tables]) for part in sections]
    packs = Packs()
    pack_ids = {id(figure): packs.add_json(part.content_of(figure)) for part in sections for figure in part.figures}
    pack_ids |= {id(table): packs.add_json(table.content()) for section in sections for table in section.tables}
    tables = (table for section in sections for table in section.tables if not table.follows)
    best = (table for table in tables if table.genes is not None and np.size(table.genes))
    explorer = pack_explorer(shared, sample, packs, next(best, None), basis, color)
    if not explorer.has_genes:
        sections = [_without_heat_maps(section) for section in sections]

    page = _template().generate(
        title=title,
        files=files,
        size=f"{counted(results.adata.n_obs, results.unit)}, {counted(results.adata.n_vars, 'gene')}",
        unit=results.unit,
        units=results.units,
        reworded=results.reworded,
        finding=opening(results, color, notes),
        explorer=explorer,
        has_fates=bool(results.lineages),
        sections=sections,
        held=shared.held.in_words(results.units, "--report-columns" if files else "columns="),
        checks=checks(results),
        methods=methods(results),
        gene_names=list(results.symbols),
        packs=packs.texts,
        pack_of=lambda part: pack_ids[id(part)],
        **scripts(),
    )
    # Joined as text, the megabytes of scripts and packs would be widened to the widest letter on the page.
    return b"".join(piece.encode() for piece in page)


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("credtime.report", "")
    # Optimising the template would take longer than filling it in.
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, optimized=False
    )
    return environment.get_template("page.html")


def _other_sections(results: Results) -> Iterator[Section]:
    yield from screen_sections(results)
    yield from model_sections(results)
    yield from group_sections(results)
    yield from (condition_test(results, key) for key in results.condition_tests)
    yield from progression_sections(results)
    yield from (gene_test(results, key) for key in results.tests if key not in results.condition_tests)
    yield from gene_set_sections(results)
    yield from check_sections(results)


def _by_symbol(results: Results, listing: Listing) -> Listing:
    """A table of genes is read by their symbols. Any ids come last."""
    table = listing.table.drop(columns=SYMBOL, errors="ignore")
    if "gene" in table and results.symbols is not results.adata.var_names:
        table = table.assign(gene=results.symbols_of(table["gene"]), id=table["gene"])
    return replace(listing, table=table)


def _without_heat_maps(section: Section) -> Section:
    return replace(section, figures=[figure for figure in section.figures if "heatmap" not in figure.content])
