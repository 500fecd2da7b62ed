// The explorer's menus, and the buttons elsewhere on the page that steer it.

import { dock } from "report/dock";
import { byId, make } from "report/dom";
import { saveTable } from "report/download";
import { showGene } from "report/genes";
import { entry } from "report/packs";
import { picking } from "report/screen";
import { change, fates, findSplit, page, state, watch } from "report/state";

const { cells, genes } = page;

export function startControls() {
  colourMenu(byId("colour"));
  byId("save-cells").addEventListener("click", saveCells);
  if (byId("split")) splitMenu(byId("split"));
  if (byId("basis")) mapMenu(byId("basis"));
  document.addEventListener("click", ({ target }) => {
    const source = target.closest("[data-gene], [data-lineage]");
    const condition = target.closest("[data-condition]")?.dataset.condition;
    if (condition !== undefined && !source) {
      change(picking(condition));
      byId("condition").closest("section").scrollIntoView();
    }
    if (source?.dataset.lineage) {
      dock(source, byId("map") ?? byId("over-time"));
      change({ column: fates[source.dataset.lineage], byGene: false, level: null });
    } else if (source && state.gene) {
      dock(source, byId("course"));
      const split = findSplit(source.closest("[data-split]")?.dataset.split);
      showGene(Number(source.dataset.gene), split, condition === undefined ? {} : { condition });
    }
  });
}

function saveCells() {
  const [time, ...others] = cells.columns;
  const ends = ["lower", "upper"].filter((end) => cells[end]).map((end) => ({ label: end, values: cells[end] }));
  const columns = [{ label: "name", values: cells.names }, time, ...ends, ...others];
  const rows = cells.names.map((_, cell) => columns.map((column) => entry(column, cell)));
  const name = cells.names.length < cells.total ? `sample of ${page.units}` : page.units;
  saveTable([columns.map(({ label }) => label), ...rows], name);
}

function colourMenu(menu) {
  const groups = Map.groupBy(cells.columns.entries(), ([, column]) => column.group);
  for (const [label, members] of groups) {
    menu.append(make("optgroup", { label }, ...members.map(([i, column]) => new Option(column.label, i))));
  }
  const geneOption = new Option("", "gene");
  if (genes.expression) menu.append(make("optgroup", { label: "Gene" }, geneOption));
  const follow = () => {
    geneOption.text = state.gene?.name ?? "";
    menu.value = state.byGene ? "gene" : cells.columns.indexOf(state.column);
  };
  follow();
  watch(["gene", "column", "byGene"], follow);
  menu.addEventListener("change", () => {
    change({ column: cells.columns[menu.value] ?? state.column, byGene: menu.value === "gene", level: null });
  });
}

function mapMenu(menu) {
  menu.addEventListener("change", () => change({ map: menu.selectedIndex }));
  watch(["map"], () => {
    menu.selectedIndex = state.map;
  });
}

function splitMenu(menu) {
  menu.append(...page.splits.map((split, i) => new Option(split.label, i)));
  menu.closest("label").hidden = page.splits.length === 1;
  menu.addEventListener("change", () =>
    change({ split: page.splits[menu.value], usualSplit: page.splits[menu.value] }),
  );
  const follow = () => {
    menu.value = page.splits.indexOf(state.split);
  };
  follow();
  watch(["split"], follow);
}
