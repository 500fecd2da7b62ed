// The box under a column's heading. It keeps its test of the rows in `tests`, and calls `refilter` on any change.

import { make } from "report/dom";
import { nameFilter, numberFilter } from "report/filters";

const MOST_IN_MENU = 40;

export function filterBox(column, tests, refilter) {
  const { label, levels, values } = column;
  const isMenu = levels && levels.length <= MOST_IN_MENU && !column.isName && !column.listsGenes;
  const placeholder = levels ? "name, name…" : /^[pq]val/.test(column.name) ? "<0.05" : "< or >";
  const input = isMenu
    ? make("select", {}, new Option("all", ""), ...levels.map((level, code) => new Option(level, code)))
    : make("input", { type: "search", placeholder, size: 1, spellcheck: false });
  input.ariaLabel = `Filter by ${label}`;
  input.addEventListener("input", () => {
    if (!input.value.trim()) tests.delete(column);
    else if (isMenu) tests.set(column, { passes: (row) => values[row] === Number(input.value) });
    else tests.set(column, typedTest(column, input.value));
    refilter();
  });
  return make("td", { "data-dt-order": "disable" }, input);
}

function typedTest({ label, levels, values }, typed) {
  if (levels) {
    const { codes, unknown } = nameFilter(typed, levels);
    const problem = unknown.length ? `Not in this table: ${unknown.join(", ")}.` : "";
    return { passes: (row) => codes.has(values[row]), problem };
  }
  const test = numberFilter(typed);
  if (test) return { passes: (row) => test(values[row]) };
  return { passes: () => true, problem: `${label}: type a limit such as <0.05, or a range such as 0.2 to 0.5.` };
}
