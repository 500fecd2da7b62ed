// The box under a column's heading. It keeps its test of the rows in `tests`, and calls `refilter` on any change.

import { make } from "report/dom";
import { numberFilter, textFilter } from "report/filters";

const MOST_IN_MENU = 40;

export function filterBox(column, tests, refilter) {
  const { label, levels, values } = column;
  const isMenu = levels && levels.length <= MOST_IN_MENU && !column.isName && !column.listsGenes;
  const placeholder = levels
    ? column.isGene || column.listsGenes
      ? "name, name…"
      : "words"
    : /^[pq]val/.test(column.name)
      ? "<0.05"
      : "< or >";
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
  // A box would turn the lines of a pasted list into words of one phrase.
  input.addEventListener("paste", (event) => {
    const lines = event.clipboardData.getData("text").trim();
    if (isMenu || !/[\t\n]/.test(lines)) return;
    event.preventDefault();
    input.setRangeText(lines.replace(/\s*[\t\n]\s*/g, ", "), input.selectionStart, input.selectionEnd, "end");
    input.dispatchEvent(new Event("input"));
  });
  return make("td", { "data-dt-order": "disable" }, input);
}

function typedTest(column, typed) {
  const { label, levels, values } = column;
  if (levels) {
    const { codes, genes, unknown, started } = textFilter(typed, column);
    let problem = unknown.length ? `Not in this table: ${unknown.join(", ")}.` : "";
    if (started.length) problem = `No gene is called ${started[0]}, so these are the genes that start so.`;
    return { passes: (row) => codes.has(values[row]), genes, problem };
  }
  const test = numberFilter(typed);
  if (test) return { passes: (row) => test(values[row]) };
  return { passes: () => true, problem: `${label}: type a limit such as <0.05, or a range such as 0.2 to 0.5.` };
}
