// The address keeps the gene and the view, so that a reload or a copied link shows the same. They follow the #, which
// a browser sends to no server.

import { byId } from "report/dom";
import { findGene, showGene } from "report/genes";
import { change, findSplit, page, state, watch } from "report/state";

const { columns } = page.cells;
const nameOf = ({ group, label }) => `${group}: ${label}`;

export async function startAddress() {
  const [{ type } = {}] = performance.getEntriesByType("navigation");
  const asked = await follow();
  if (asked.has("map") && type === "navigate") byId(asked.get("at") ?? "explore")?.scrollIntoView();
  let isChosen = asked.has("map");
  watch(["gene", "column", "byGene", "split", "level", "condition", "map"], () => {
    isChosen = true;
    record();
  });
  // A link to a section would drop the view from the address.
  addEventListener("hashchange", async () => {
    const section = location.hash.slice(1);
    if (section.includes("=")) await follow();
    else if (isChosen) record(section);
  });
}

function record(section) {
  const { gene, column, byGene, split, level, condition, map } = state;
  const view = {
    gene: gene?.name,
    position: gene && findGene(gene.name) !== gene.position ? gene.position : null, // of a name that repeats
    colour: byGene ? null : nameOf(column),
    only: level === null ? null : column.levels?.[level],
    curves: gene && split.label,
    condition,
    map,
    at: section || null,
  };
  const given = Object.entries(view).filter(([, value]) => value !== null && value !== undefined);
  try {
    history.replaceState(null, "", `#${new URLSearchParams(given)}`);
  } catch {
    // A page in a sandboxed frame has no address of its own.
  }
}

// Whatever the page does not have is passed over.
async function follow() {
  const asked = new URLSearchParams(location.hash.slice(1));
  if (page.screen?.names.includes(asked.get("condition"))) await change({ condition: asked.get("condition") });
  const column = columns.find((each) => nameOf(each) === asked.get("colour"));
  const level = column?.levels?.indexOf(asked.get("only")) ?? -1;
  const view = column ? { column, byGene: false, level: level < 0 ? null : level } : {};
  if (page.maps[asked.get("map")]?.dots) view.map = Number(asked.get("map"));

  const name = asked.get("gene") ?? "";
  const position = page.genes.names[asked.get("position")] === name ? Number(asked.get("position")) : findGene(name);
  if (state.gene && position !== undefined) await showGene(position, findSplit(asked.get("curves")), view);
  else await change(view);
  if (state.gene && name && position === undefined) {
    byId("find-gene").value = name;
    byId("find-gene").dispatchEvent(new Event("change"));
  }
  return asked;
}
