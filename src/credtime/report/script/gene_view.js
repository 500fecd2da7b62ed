// The chosen gene along time, with what the tests found about it.

import { coursesOf, fittedCurves } from "report/courses";
import { byId, make } from "report/dom";
import { offerDownloads } from "report/download";
import { count, shortened, shown } from "report/format";
import { readGene } from "report/genes";
import { entry } from "report/packs";
import { INK, paintLevels } from "report/paint";
import { keyEntry, Plot } from "report/plot";
import { page, state, watch } from "report/state";

const MOST_IN_KEY = 8;
const GREY = "#b4b4b4";
const { genes } = page;

export async function startGeneView() {
  const plot = new Plot(byId("course"));
  offerDownloads(plot, () => state.gene.name);
  const draw = async () => {
    const { split } = state;
    await plot.draw(geneFigure(state.gene, split));
    describe(state.gene, split);
  };
  watch(["gene", "split", "condition"], draw);
  state.gene = await readGene(genes.first);
  await draw();
  return plot;
}

function geneFigure(gene, split) {
  const courses = coursesOf(gene, split)
    .map((course, group) => course && { ...course, name: split.levels[group], colour: split.colours[group] })
    .filter((course) => course?.mean.some(Number.isFinite));
  const peak = ({ mean }) => Math.max(...mean.filter(Number.isFinite));
  const named = courses.toSorted((a, b) => peak(b) - peak(a)).slice(0, MOST_IN_KEY);
  const traces = [
    ...named.filter(({ lower }) => lower).map(band),
    ...courses.map((course) => line(course, split.levels.length === 1, named.includes(course))),
  ];
  const layout = { xaxis: { title: page.timeLabel }, yaxis: { title: `${shortened(gene.name)}\n${genes.label}` } };
  layout.showlegend = split.levels.length > 1;
  layout.legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false };
  layout.shapes = moment(gene.position);
  if (!gene.values) return { traces, layout };
  const paint = paintLevels({ ...split, values: split.values.slice(0, gene.values.length) }, null, GREY);
  const x = page.cells.time.slice(0, gene.values.length);
  if (x.some((time, cell) => Number.isFinite(time) && split.values[cell] < 0)) {
    traces.push(keyEntry(split.rest ?? "no value", GREY));
    layout.showlegend = true;
  }
  return { traces, layout, dots: { x, y: gene.values, paint, opacity: x.length > 500 ? 0.45 : 0.6, unlisted: true } };
}

function line({ time, mean, name, colour }, alone, named) {
  const style = { color: alone ? INK : colour, width: named ? 3 : 1 };
  return {
    x: time,
    y: mean,
    mode: "lines",
    line: style,
    name: shortened(name, 36),
    showlegend: named && !alone,
    hoverinfo: "skip",
  };
}

function band({ time, lower, upper, colour }) {
  const known = time.map((_, i) => i).filter((i) => Number.isFinite(lower[i] + upper[i]));
  const back = known.toReversed();
  return {
    x: [...known, ...back].map((i) => time[i]),
    y: [...known.map((i) => lower[i]), ...back.map((i) => upper[i])],
    mode: "none",
    fill: "toself",
    fillcolor: `${colour}40`,
    showlegend: false,
    hoverinfo: "skip",
  };
}

// The time at which the gene switches, or at which its conditions cross.
function moment(position) {
  if (!genes.moment || !Number.isFinite(genes.moment.time[position])) return [];
  const within = (time) => Math.min(Math.max(time, page.timeRange[0]), page.timeRange[1]);
  const [at, from, to] = ["time", "lower", "upper"].map((name) => within(genes.moment[name][position]));
  const upright = { yref: "paper", y0: 0, y1: 1 };
  return [
    { type: "rect", x0: from, x1: to, ...upright, fillcolor: "rgba(0,0,0,0.07)", line: { width: 0 } },
    { type: "line", x0: at, x1: at, ...upright, line: { color: "#595959", width: 1, dash: "dash" } },
  ];
}

function describe(gene, split) {
  const facts = genes.facts.map((fact) => [fact.label, shown(entry(fact, gene.position))]).filter(([, text]) => text);
  byId("gene-name").textContent = gene.name;
  byId("gene-facts").replaceChildren(
    ...facts.map(([label, text]) => make("span", {}, `${label} `, make("strong", {}, text))),
  );
  const parts = [];
  const means = split.levels.length > 1 ? "Lines: running means" : "Line: a running mean";
  if (fittedCurves(gene, split)) parts.push(split.curves.caption);
  else parts.push(gene.values ? `${means} of the ${page.units} shown.` : "This gene has no fitted curve.");
  if (split.isPicked && gene.values) {
    const own = split.values.slice(0, gene.values.length).filter((group) => group === 1).length;
    parts.push(`Of those, ${count(own)} are of ${state.condition}.`);
  }
  if (split.note) parts.push(split.note);
  if (moment(gene.position).length) parts.push(`Dashed: ${genes.moment.label}, with its 95% interval.`);
  byId("course-caption").textContent = parts.join(" ");
}
