// Pointing at a cell, by mouse, finger or arrow keys: it is ringed in every view, and described below them.

import { byId, make, swatch } from "report/dom";
import { interval, number, shown } from "report/format";
import { entry } from "report/packs";
import { change, page, state, watch } from "report/state";

const REACH = 16; // pixels
const MOST_FATES = 5;
const MOST_LABELS = 4;
const { cells } = page;
const hasTime = (cell) => Number.isFinite(cells.time[cell]);
const byTime = [...cells.time.keys()].filter(hasTime).sort((a, b) => cells.time[a] - cells.time[b]);
const LEAP = Math.ceil(byTime.length / 20);
const STEPS = { ArrowRight: 1, ArrowLeft: -1, ArrowUp: LEAP, ArrowDown: -LEAP };

export function startPointer(plots) {
  for (const plot of plots) {
    const ring = make("span", { class: "ring", hidden: "" });
    const span = make("span", { class: "span", hidden: "" });
    plot.box.append(span, ring);
    const mark = () => placeMarks(plot, ring, span);
    watch(["cell"], mark);
    plot.box.addEventListener("painted", mark);
    for (const name of ["pointermove", "pointerdown"]) plot.box.addEventListener(name, (event) => point(plot, event));
    plot.box.addEventListener("keydown", step);
  }
  watch(["cell", "gene", "column"], describe);
}

function point(plot, { clientX, clientY }) {
  if (!plot.content.dots) return;
  const { left, top } = plot.box.getBoundingClientRect();
  let [nearest, distance] = [state.cell, REACH];
  for (const cell of plot.content.dots.paint.order) {
    const at = plot.place(cell);
    const away = at ? Math.hypot(left + at[0] - clientX, top + at[1] - clientY) : REACH;
    if (away < distance) [nearest, distance] = [cell, away];
  }
  change({ cell: nearest });
}

function step(event) {
  if (!(event.key in STEPS) || !byTime.length) return;
  event.preventDefault();
  const rank = state.cell === null ? 0 : byTime.indexOf(state.cell) + STEPS[event.key];
  change({ cell: byTime[Math.min(Math.max(rank, 0), byTime.length - 1)] });
}

function placeMarks(plot, ring, span) {
  const at = state.cell !== null && plot.content.dots && plot.place(state.cell);
  ring.hidden = !at;
  // An interval that passes a loop's origin has its lower end above its upper, and is given in words alone.
  span.hidden = !at || plot.figure.id === "map" || !(cells.lower?.[state.cell] < cells.upper?.[state.cell]);
  if (at) ring.style = `left: ${at[0]}px; top: ${at[1]}px`;
  if (span.hidden) return;
  const { left, width, xRange } = plot.area;
  const share = (time) => Math.min(Math.max((time - xRange[0]) / (xRange[1] - xRange[0]), 0), 1);
  const [from, to] = [cells.lower, cells.upper].map((times) => left + width * share(times[state.cell]));
  span.style = `left: ${from}px; width: ${to - from}px; top: ${at[1]}px`;
}

function describe() {
  const { cell, gene, column } = state;
  if (cell === null) return;
  const fact = (label, text) => make("span", {}, ...label, " ", make("strong", {}, text));
  const time = fact([page.timeLabel], hasTime(cell) ? number(cells.time[cell]) : "none: outside the fit");
  if (cells.lower && hasTime(cell)) time.append(` (95% interval ${interval(cells.lower[cell], cells.upper[cell])})`);
  const { levels, colours, weights = [] } = page.splits.find((split) => split.weights) ?? {};
  const fates = weights
    .map((chances, lineage) => ({ lineage, percent: Math.round(100 * chances[cell]) }))
    .filter(({ percent }) => percent >= 1)
    .sort((a, b) => b.percent - a.percent)
    .slice(0, MOST_FATES)
    .map(({ lineage, percent }) => fact([swatch(colours[lineage]), levels[lineage]], `${percent}%`));
  const labels = [...new Set([column, ...cells.columns.filter((other) => other.levels)])]
    .filter(({ group }) => group === "Metadata")
    .slice(0, MOST_LABELS)
    .map((other) => fact([other.label], shown(entry(other, cell))));
  if (gene?.values?.[cell] !== undefined) labels.push(fact([gene.name], gene.values[cell].toFixed(1)));
  byId("cell-facts").replaceChildren(make("strong", {}, cells.names[cell]), time, ...fates, ...labels);
}
