// Tables that sort, filter by column and download what is shown.

import DataTable from "datatables";
import { button, make } from "report/dom";
import { saveTable } from "report/download";
import { filterBox } from "report/filter_boxes";
import { watchOverflow } from "report/overflow";
import { entry, jsonOf } from "report/packs";
import { state, watch } from "report/state";
import { content, geneList } from "report/table_cells";

const PAGE = 10;
const MOST_UNBROKEN = 20; // letters of a label that is kept on one line

// A row with no value comes last in both directions.
const ordering = (sign) => (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * ((a > b) - (a < b));
DataTable.type("ranked", { order: { asc: ordering(1), desc: ordering(-1) } });

export async function startTable(holder) {
  const { columns, genes, splits, picks, follows } = await jsonOf(holder.dataset.pack);
  const visible = columns.filter(({ hidden }) => !hidden);
  const rows = columns[0].values.map((_, row) => [row]);
  const conditions = columns.find(({ name }) => name === "condition");
  const isLink = (row) => picks || genes?.[row] >= 0;
  const isLong = rows.length > PAGE;
  const element = make("table", { class: "data" }, make("thead", {}, make("tr", {}, ...visible.map(heading))));
  holder.querySelector(".grid").append(element);

  const tests = new Map();
  const problem = make("span", { class: "problem", role: "status" });
  const refilter = () => {
    problem.textContent = [...tests.values()].map((test) => test.problem ?? "").join(" ");
    element.querySelector(".filters").classList.toggle("active", tests.size > 0);
    table.draw();
  };
  const boxes = visible.map((column) => filterBox(column, tests, refilter));
  const hasGenes = genes || visible.some(({ listsGenes }) => listsGenes);
  if (isLong || hasGenes || follows) element.tHead.append(make("tr", { class: "filters" }, ...boxes));
  const save = () => {
    const kept = table.rows({ search: "applied", order: "applied" }).data().toArray();
    const lines = kept.map(([row]) => columns.map((column) => entry(column, row)));
    saveTable([columns.map(({ name }) => name), ...lines], holder.dataset.name);
  };
  const download = button(save, { "aria-label": `Download ${holder.dataset.name} as CSV` }, "Download CSV");

  const table = new DataTable(element, {
    data: rows,
    columns: visible.map((column, i) => ({
      data: sortKey(column),
      render: { display: (_, __, [row]) => content(column, row, columns, i === 0 && isLink(row)) },
      className: kindOf(column),
      type: "ranked",
      searchable: false,
    })),
    createdRow: (tr, [row]) => {
      if (genes?.[row] >= 0) tr.dataset.gene = genes[row];
      if (isLink(row) && (picks || follows)) tr.dataset.condition = entry(conditions, row);
      if (splits) tr.dataset.split = entry(splits, row);
    },
    drawCallback: () => markChosen(element),
    order: [],
    orderCellsTop: true,
    orderClasses: false,
    autoWidth: false,
    pageLength: PAGE,
    lengthMenu: [PAGE, 25, 100],
    layout: {
      topStart: null,
      topEnd: null,
      bottomStart: [isLong && "info", download, problem].filter(Boolean),
      bottomEnd: isLong ? ["pageLength", "paging"] : null,
    },
    language: {
      info: "Rows _START_ to _END_ of _TOTAL_",
      infoEmpty: "No rows",
      infoFiltered: "(of _MAX_ in all)",
      lengthMenu: "_MENU_ rows",
      zeroRecords: "No row passes these filters.",
    },
  });
  table.search.fixed("columns", (_, [row]) => [...tests.values()].every(({ passes }) => passes(row)));
  const refit = watchOverflow(holder);
  table.on("draw", () => {
    const at = visible.findIndex(({ listsGenes }) => listsGenes);
    if (at >= 0) showWanted(table, at, visible[at], tests.get(visible[at])?.genes);
    refit();
  });
  watch(["gene"], () => markChosen(element));
  element.addEventListener("keydown", moveAlongRows);
  if (follows) followCondition(boxes[visible.indexOf(conditions)], conditions, tests, refilter);
}

// The table keeps to the picked condition, unless the reader has filtered it otherwise and then clicked a row.
function followCondition(cell, column, tests, refilter) {
  const box = cell.querySelector("select, input");
  let test;
  const follow = () => {
    if (tests.get(column) !== test && box.closest("table").contains(document.activeElement)) return;
    const code = column.levels.indexOf(state.condition);
    test = { passes: (row) => column.values[row] === code };
    tests.set(column, test);
    box.value = box.tagName === "SELECT" ? code : state.condition;
    refilter();
  };
  follow();
  watch(["condition"], follow);
}

function heading({ label, name, meaning = "", levels }) {
  const stored = label.toLowerCase() === name.replaceAll("_", " ") ? [] : [make("code", {}, name)];
  return make("th", { scope: "col", title: meaning, class: levels ? "text" : "number" }, label, ...stored);
}

function kindOf({ levels, listsGenes }) {
  if (!levels) return "number";
  return !listsGenes && levels.every(({ length }) => length <= MOST_UNBROKEN) ? "text short" : "text";
}

function showWanted(table, at, column, wanted) {
  for (const index of table.rows({ page: "current" }).indexes().toArray()) {
    const row = table.row(index);
    row.node().cells[at].replaceChildren(geneList(entry(column, row.data()[0]), wanted));
  }
}

// Levels are stored in order, so their codes sort them.
function sortKey({ values, levels }) {
  return ([row]) => (levels && values[row] < 0 ? Number.NaN : values[row]);
}

function markChosen(element) {
  for (const tr of element.querySelectorAll("tr[data-gene]")) {
    tr.classList.toggle("chosen", Number(tr.dataset.gene) === state.gene?.position);
  }
}

function moveAlongRows(event) {
  const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = side && event.target.closest("tr[data-gene]")?.[side]?.querySelector("button");
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
}
