// The figures below the explorer. Most come ready from Python, and heat maps are made here from the genes' courses.

import { coursesOf } from "report/courses";
import { dock } from "report/dock";
import { offerDownloads } from "report/download";
import { shortened } from "report/format";
import { readGene, showGene } from "report/genes";
import { jsonOf } from "report/packs";
import { colourscale, paintLevels, SCALES } from "report/paint";
import { Plot } from "report/plot";
import { findSplit, page, state } from "report/state";

export async function startFigure(figure) {
  const content = await jsonOf(figure.dataset.pack);
  const plot = new Plot(figure);
  if (content.dots) {
    const { x, name, colour } = content.dots;
    content.dots.paint = paintLevels({ levels: [name], colours: [colour], values: x.map(() => 0) });
  }
  await plot.draw(content.heatmap ? await heatmap(content.heatmap, plot.box.clientWidth) : content);
  offerDownloads(plot);
  plot.chart.on("plotly_click", ({ points: [{ customdata }] }) => {
    if (!state.gene || !(customdata >= 0)) return;
    dock(figure);
    showGene(customdata, findSplit(content.heatmap?.split));
  });
}

// A row for each gene, from its lowest to its highest over all panels, and a panel for each lineage or condition.
async function heatmap({ genes: positions, byPeak, split: label }, width) {
  const split = findSplit(label) ?? page.splits[0];
  const genes = await Promise.all(positions.map(readGene));
  let rows = genes.map((gene) => ({ gene, courses: scaled(coursesOf(gene, split)) }));
  const panels = [...split.levels.keys()].filter((group) => rows.some(({ courses }) => courses[group]));
  if (byPeak) rows = rows.toSorted((a, b) => centre(a.courses) - centre(b.courses));

  const tickvals = [...rows.keys()];
  const ticktext = rows.map(({ gene }) => shortened(gene.name, 14));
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
    const { time } = rows.find(({ courses }) => courses[group]).courses[group];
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
      z: rows.map(({ courses }) => courses[group]?.mean ?? time.map(() => Number.NaN)),
      text: rows.map(({ gene }) => time.map(() => gene.name)),
      customdata: rows.map(({ gene }) => time.map(() => gene.position)),
      hoverinfo: "text",
      coloraxis: "coloraxis",
      xaxis: `x${axis}`,
      ygap: 1,
    };
  });
  return { traces, layout };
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
