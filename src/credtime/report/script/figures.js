// The figures below the explorer. Most come ready from Python, and heat maps are made here from the genes' courses.

import { coursesOf } from "report/courses";
import { dock } from "report/dock";
import { byId } from "report/dom";
import { offerDownloads } from "report/download";
import { shortened } from "report/format";
import { readGene, showGene } from "report/genes";
import { jsonOf } from "report/packs";
import { colourscale, paintLevels, SCALES } from "report/paint";
import { keyEntry, Plot } from "report/plot";
import { findSplit, page, state, watch } from "report/state";

export async function startFigure(figure) {
  const content = await jsonOf(figure.dataset.pack);
  const plot = new Plot(figure);
  if (content.dots) {
    const { x, name, colour } = content.dots;
    content.dots.paint = paintLevels({ levels: [name], colours: [colour], values: x.map(() => 0) });
    content.dots.unlisted = true;
    content.traces.push(keyEntry(name, colour));
    content.layout.showlegend = true;
  }
  offerDownloads(plot);
  if (!content.byCondition) return draw(plot, content);
  const follow = async () => {
    const own = content.byCondition[page.screen.names.indexOf(state.condition)];
    figure.hidden = !own;
    if (own) await draw(plot, own);
  };
  watch(["condition"], follow);
  await follow();
}

async function draw(plot, content) {
  const { splits } = content; // by gene, where its curves are not the usual ones
  const drawn = content.heatmap ? await heatmap(content.heatmap, splits, plot.box.clientWidth) : content;
  await plot.draw(drawn);
  for (const event of ["plotly_click", "plotly_afterplot"]) plot.chart.removeAllListeners(event);
  plot.chart.on("plotly_click", ({ points: [{ customdata }] }) => {
    if (!(state.gene && customdata >= 0)) return;
    dock(plot.figure, byId("course"));
    showGene(customdata, findSplit(splits[customdata]));
  });
  const link = () => linkNames(plot.chart, drawn, splits);
  plot.chart.on("plotly_afterplot", link);
  link();
}

// The names beside the rows become links, like any gene's or condition's name on the page.
function linkNames(chart, { rowGenes, rowConditions }, splits) {
  for (const tick of chart.querySelectorAll(".ytick")) {
    const position = state.gene ? rowGenes?.[tick.__data__.x] : undefined;
    if (position >= 0) Object.assign(tick.dataset, { gene: position, split: splits[position] ?? "" });
    if (rowConditions) tick.dataset.condition = rowConditions[tick.__data__.x];
  }
}

// A row for each gene, from its lowest to its highest over all panels, and a panel for each lineage or condition.
async function heatmap({ genes: positions, byPeak }, splits, width) {
  const splitOf = (position) => findSplit(splits[position]) ?? page.splits[0];
  const split = splitOf(positions[0]);
  const sharesPanels = (position) => String(splitOf(position).levels) === String(split.levels);
  const genes = await Promise.all(positions.filter(sharesPanels).map(readGene));
  let rows = genes.map((gene) => ({ gene, courses: scaled(coursesOf(gene, splitOf(gene.position))) }));
  const panels = [...split.levels.keys()].filter((group) => rows.some(({ courses }) => courses[group]));
  if (byPeak) rows = rows.toSorted((a, b) => centre(a.courses) - centre(b.courses));

  const tickvals = [...rows.keys()];
  const ticktext = rows.map(({ gene }) => shortened(gene.name, width > 480 ? 20 : 18));
  const yaxis = {
    tickvals,
    ticktext,
    autorange: "reversed",
    showline: false,
    ticks: "",
    ticklabelstandoff: 4,
    tickfont: { size: 11 },
  };
  const colorbar = { thickness: 10, len: 0.5, outlinewidth: 0, tickvals: [0, 1], ticktext: ["low", "high"] };
  const coloraxis = { cmin: 0, cmax: 1, colorscale: colourscale(SCALES.amount), colorbar, showscale: width > 480 };
  const room = (width - 150) / panels.length; // pixels for each panel
  const isCrowded = room < 8 * Math.min(Math.max(...split.levels.map(({ length }) => length)), 11);
  const layout = {
    yaxis,
    coloraxis,
    annotations: [],
    margin: { l: 8, r: 8, t: isCrowded ? 84 : 28, b: 8 },
    dragmode: false,
  };
  const traces = panels.map((group, i) => {
    const grids = rows.flatMap(({ courses }) => (courses[group] ? [courses[group].time] : []));
    const [time] = grids.toSorted((a, b) => b.at(-1) - a.at(-1));
    const axis = i ? i + 1 : "";
    const domain = [i / panels.length, (i + 0.95) / panels.length];
    layout[`xaxis${axis}`] = {
      domain,
      nticks: Math.ceil(room / 45) + 1,
      tickangle: 0,
      showticklabels: room > 45,
      title: i === Math.floor((panels.length - 1) / 2) ? page.timeLabel : "",
    };
    const place = {
      x: (domain[0] + domain[1]) / 2,
      y: 1,
      xref: "paper",
      yref: "paper",
      xanchor: "center",
      yanchor: "bottom",
    };
    if (split.levels.length > 1)
      layout.annotations.push({
        text: shortened(split.levels[group], isCrowded ? 11 : room / 7),
        showarrow: false,
        textangle: isCrowded ? -90 : 0,
        ...place,
      });
    return {
      type: "heatmap",
      x: time,
      z: rows.map(({ courses }) => time.map((at) => heightAt(courses[group], at))),
      text: rows.map(({ gene }) => time.map(() => gene.name)),
      customdata: rows.map(({ gene }) => time.map(() => gene.position)),
      hoverinfo: "text",
      coloraxis: "coloraxis",
      xaxis: `x${axis}`,
      ygap: 1,
    };
  });
  return { traces, layout, rowGenes: rows.map(({ gene }) => gene.position) };
}

// Rows that are on different lineages have different times.
function heightAt(course, at) {
  if (!course) return Number.NaN;
  const { time, mean } = course;
  if (time.includes(at)) return mean[time.indexOf(at)];
  return mean[Math.round(((at - time[0]) / (time.at(-1) - time[0])) * (time.length - 1))] ?? Number.NaN;
}

function scaled(courses) {
  const all = courses.flatMap((course) => course?.mean ?? []).filter(Number.isFinite);
  const [low, high] = [Math.min(...all), Math.max(...all)];
  return courses.map((course) => course && { ...course, mean: course.mean.map((y) => (y - low) / (high - low || 1)) });
}

// The time around which the gene is high.
function centre(courses) {
  let [sum, total] = [0, 0];
  for (const { time, mean } of courses.filter(Boolean)) {
    mean.forEach((height, i) => {
      sum += (height || 0) ** 3 * time[i];
      total += (height || 0) ** 3;
    });
  }
  return sum / total || 0;
}
