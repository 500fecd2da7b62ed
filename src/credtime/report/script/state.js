// The page's data, and what the reader has chosen. Every view follows this one state.

import { byId } from "report/dom";
import { jsonOf } from "report/packs";

export const page = await jsonOf("pack-page");
page.genes.expression = await jsonOf("pack-expression");
page.genes.names = JSON.parse(byId("all-genes").textContent);

const columnsOf = (name) => page.cells.columns.filter(({ group }) => group === name);

export const fates = columnsOf("Fates");

// How far each cell counts for each group's curve: by its fates, or for a condition by its chance of one route.
export function weigh(split) {
  const chances = split.chances && columnsOf(split.chances).map(({ values }) => values);
  split.weights = chances;
  if (split.route === undefined) return;
  const own = chances[split.route];
  split.values = split.values.map((group, cell) => (own[cell] > split.leastChance ? group : -1));
  split.weights = split.levels.map((_, group) =>
    own.map((chance, cell) => (split.values[cell] === group ? chance : 0)),
  );
}
for (const split of page.splits) if (!split.isPicked) weigh(split);

export const findSplit = (label) => page.splits.find((split) => split.label === label);

export const state = {
  gene: null, // its position, values and fitted curves
  column: page.cells.columns[page.cells.firstColumn], // what colours the cells, unless the gene does
  byGene: false,
  split: findSplit(page.firstSplit) ?? page.splits[0], // the groups of cells that each get a curve
  usualSplit: page.splits[0], // for a gene whose table asks for no other
  level: null, // the one category that is not dimmed
  condition: page.screen?.names[0], // of a screen
  map: 0,
  cell: null,
};

const watchers = [];

export function watch(names, action) {
  watchers.push({ names, action });
}

export function change(changes) {
  const changed = Object.keys(changes).filter((name) => changes[name] !== state[name]);
  Object.assign(state, changes);
  const due = watchers.filter(({ names }) => names.some((name) => changed.includes(name)));
  return Promise.all(due.map(({ action }) => action()));
}
