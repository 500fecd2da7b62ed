// The map and the cells over time, in one colouring with one key.

import { button, byId, make, swatch } from "report/dom";
import { offerDownloads } from "report/download";
import { count, number, shortened } from "report/format";
import { PALE, paintLevels, paintNumbers } from "report/paint";
import { Plot } from "report/plot";
import { change, page, state, watch } from "report/state";

const { cells } = page;

export async function startCellViews() {
  const [map, overTime] = ["map", "over-time"].map((id) => byId(id) && new Plot(byId(id)));
  const plots = [map, overTime].filter(Boolean);
  let paint = currentPaint();
  for (const plot of plots) offerDownloads(plot, () => `${plot.figure.dataset.name} by ${paint.title}`);
  showKey(paint);
  const drawMap = () => map?.draw({ ...page.maps[state.map], dots: { ...page.maps[state.map].dots, paint } });
  await drawMap();
  await overTime?.draw(timeFigure(paint));

  watch(["gene", "column", "byGene", "level", "condition"], () => {
    paint = currentPaint();
    showKey(paint);
    for (const plot of plots) plot.repaint(paint);
  });
  watch(["map"], drawMap);
  if (!page.tree) watch(["column", "condition"], () => state.column.isTime || overTime?.draw(timeFigure(paint)));
  return plots;
}

function currentPaint() {
  const { gene, column } = state;
  if (state.byGene && gene.values) return paintNumbers({ label: gene.name, values: gene.values, scale: "amount" });
  const paint = column.levels ? paintLevels(column, state.level) : paintNumbers(column);
  if (!paint.codes.includes(paint.colours.length - 1)) return paint;
  return { ...paint, rest: state.level === null ? (column.rest ?? "no value") : "all others" };
}

// A tree has its own layout. On a line or a loop, the height shows the chosen column.
function timeFigure(paint) {
  if (page.tree) return { ...page.tree, dots: { x: cells.time, y: page.tree.dots.y, paint } };
  const column = state.column.isTime ? cells.columns[cells.labelColumn ?? 1] : state.column;
  const yaxis = { title: shortened(column.label, 40) };
  let y = column.values;
  if (column.levels) {
    const jitter = (cell) => 0.7 * (((cell * 0.618034) % 1) - 0.5);
    y = y.map((code, cell) => (code < 0 ? Number.NaN : jitter(cell) - code));
    yaxis.tickvals = column.levels.map((_, code) => -code);
    yaxis.ticktext = column.levels.map((level) => shortened(level, 16));
  }
  return { layout: { xaxis: { title: page.timeLabel }, yaxis }, dots: { x: cells.time, y, paint } };
}

function showKey(paint) {
  const key = byId("key");
  // Making the buttons anew would lose the keyboard's place.
  if (paint.levels && key.levels === paint.levels) {
    for (const [code, entry] of key.querySelectorAll("button").entries()) entry.ariaPressed = code === state.level;
  } else {
    key.levels = paint.levels;
    key.replaceChildren(make("strong", {}, paint.title), ...(paint.levels ? levelButtons(paint) : gradient(paint)));
  }
  key.querySelector(".rest")?.remove();
  if (paint.rest) key.append(make("span", { class: "scale rest" }, swatch(PALE), paint.rest));
}

function levelButtons({ levels, colours }) {
  return levels.map((level, code) => {
    const toggle = () => change({ level: state.level === code ? null : code });
    return button(toggle, { "aria-pressed": code === state.level }, swatch(colours[code]), level);
  });
}

function gradient({ range, stops, values }) {
  const bar = make("span", { class: "gradient", style: `background: linear-gradient(to right, ${stops.join(",")})` });
  const scale = make("span", { class: "scale" }, number(range[0]), bar, number(range[1]));
  if (!state.byGene || !state.gene.values) return [scale];
  const sampled = values.length < cells.total ? `, in a sample of ${count(values.length)} ${page.units}` : "";
  return [scale, make("span", { class: "quiet" }, page.genes.label + sampled)];
}
