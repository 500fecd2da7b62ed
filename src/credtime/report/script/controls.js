// The explorer's menus and search boxes, and the buttons elsewhere on the page that steer it.

import { dock } from "report/dock";
import { byId, make } from "report/dom";
import { saveTable } from "report/download";
import { count } from "report/format";
import { findGene, showGene } from "report/genes";
import { entry } from "report/packs";
import { change, fates, findSplit, page, state, watch } from "report/state";

const MOST_SUGGESTIONS = 20;
const { cells, genes } = page;

export function startControls() {
  colourMenu(byId("colour"));
  const among = cells.names.length < cells.total ? ` among the ${count(cells.names.length)} on this page` : "";
  const findCell = (name) => [name, name.trim()].map((text) => cells.names.indexOf(text)).find((cell) => cell >= 0);
  search(byId("find-cell"), cells.names, findCell, (cell) => change({ cell }), `No such name${among}.`);
  byId("save-cells").addEventListener("click", saveCells);
  if (byId("find-gene")) {
    search(byId("find-gene"), genes.names, findGene, showGene, "No gene has this name.");
    splitMenu(byId("split"));
  }
  document.addEventListener("click", ({ target }) => {
    const source = target.closest("[data-gene], [data-lineage]");
    if (!source || (source.dataset.gene && !state.gene)) return;
    dock(source);
    if (source.dataset.gene) return showGene(Number(source.dataset.gene), findSplit(source.dataset.split));
    change({ column: fates[source.dataset.lineage], byGene: false, level: null });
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

function search(input, names, find, choose, missing) {
  const problem = input.closest("label").querySelector(".problem");
  const look = (isFinal) => {
    const found = find(input.value);
    problem.textContent = isFinal && input.value && found === undefined ? missing : "";
    if (found !== undefined) choose(found);
  };
  input.addEventListener("input", () => {
    const typed = input.value.trim().toLowerCase();
    const near = names.filter((name) => name.toLowerCase().startsWith(typed)).slice(0, MOST_SUGGESTIONS);
    input.list.replaceChildren(...near.map((name) => new Option("", name)));
    look(false);
  });
  input.addEventListener("keydown", ({ key }) => key === "Enter" && look(true));
}
