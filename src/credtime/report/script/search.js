// The boxes that find a gene or a cell by its name.

import { byId } from "report/dom";
import { count } from "report/format";
import { findGene, showGene } from "report/genes";
import { change, page, state, watch } from "report/state";

const MOST_SUGGESTIONS = 20;
const { cells, genes } = page;

export function startSearch() {
  const among = cells.names.length < cells.total ? ` among the ${count(cells.names.length)} on this page` : "";
  search(byId("find-cell"), "cell", {
    names: cells.names,
    find: (name) => [name, name.trim()].map((text) => cells.names.indexOf(text)).find((cell) => cell >= 0),
    shown: ({ cell }) => cell,
    show: (cell) => change({ cell }),
    restore: ({ cell }) => change({ cell }),
    missing: `No such name${among}.`,
  });
  if (!byId("find-gene")) return;
  search(byId("find-gene"), "gene", {
    names: [genes.names, ...genes.aliases].flat(),
    find: findGene,
    shown: ({ gene }) => gene.position,
    show: (position) => showGene(position, state.split),
    restore: ({ gene, split, byGene, level }) => showGene(gene.position, split, { byGene, level }),
    missing: "No such gene in this data.",
  });
}

// A name is shown as soon as it is typed. Gcg is typed on the way to Gcgr, so a further letter takes it back.
function search(input, subject, { names, find, shown, show, restore, missing }) {
  const problem = input.closest("label").querySelector(".problem");
  let before = null; // the state when the typing began
  let own = null; // what this box last asked for
  const report = (isMissing) => {
    problem.textContent = isMissing ? missing : "";
    input.ariaInvalid = isMissing;
  };
  input.addEventListener("input", () => {
    const typed = input.value.trim().toLowerCase();
    const near = names.filter((name) => name.toLowerCase().startsWith(typed)).slice(0, MOST_SUGGESTIONS);
    input.list.replaceChildren(...near.map((name) => new Option("", name)));
    const found = find(input.value);
    report(found === undefined && !near.length);
    before ??= { ...state };
    own = found ?? shown(before);
    if (found === undefined) restore(before);
    else show(found);
  });
  const finish = () => {
    before = null;
    report(Boolean(input.value.trim()) && find(input.value) === undefined);
  };
  input.addEventListener("change", finish);
  input.addEventListener("focus", () => input.select());
  input.addEventListener("keydown", ({ key }) => {
    if (key !== "Enter") return;
    finish();
    input.select();
  });
  watch([subject], () => {
    if (shown(state) === own) return;
    input.value = "";
    own = null;
    finish();
  });
}
