// Taking a table or a figure away.

import { button, make } from "report/dom";
import { colourscale, PALE } from "report/paint";
import { styled } from "report/plot";

const PNG_SCALE = 4;

function save(blob, name, extension) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: `${name.replace(/[^\p{L}\p{N}.-]+/gu, "_")}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function saveTable(rows, name) {
  const text = rows.map((row) => `${row.map(field).join(",")}\r\n`).join("");
  // Without the byte-order mark, Excel misreads any letter outside ASCII.
  save(new Blob(["\ufeff", text], { type: "text/csv" }), name, "csv");
}

function field(value) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : String(value);
  const text = /^[=+\-@\t\r]/.test(value) && Number.isNaN(Number(value)) ? `'${value}` : value; // not a formula
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function offerDownloads(plot, name = () => plot.figure.dataset.name) {
  const buttons = ["svg", "png"].map((format) => {
    const label = format.toUpperCase();
    const attributes = { "aria-label": `Download ${plot.figure.dataset.name} as ${label}` };
    return button(() => saveFigure(plot, format, name()), attributes, label);
  });
  plot.figure.querySelector(".downloads").append(...buttons);
}

// The dots become Plotly's own, so that the SVG is all vectors and both formats carry a key.
async function saveFigure(plot, format, name) {
  const { traces, layout, dots } = plot.content;
  const size = { width: Math.max(plot.size.width, 720), height: Math.max(plot.size.height, 480) };
  const keyAt = layout.yaxis?.side === "right" ? 1.22 : 1.02; // clear of the lineages' names
  const beside = { orientation: "v", x: keyAt, y: 1, itemsizing: "constant", title: { text: dots?.paint.title } };
  const settings = { ...layout, ...size, legend: beside, showlegend: true, paper_bgcolor: "white" };
  const [data, full] = styled([...(dots ? dotTraces(dots, 2.4 * plot.radius, keyAt) : []), ...traces], settings, null);
  if (dots) [full.xaxis.range, full.yaxis.range] = [plot.area.xRange, plot.area.yRange];
  const scale = format === "png" ? PNG_SCALE : 1;
  const address = await Plotly.toImage({ data, layout: full }, { format, scale, ...size });
  save(await (await fetch(address)).blob(), name, format);
}

function dotTraces({ x, y, paint, opacity = 0.85, unlisted = false }, size, keyAt) {
  const trace = (points, marker, name) => ({
    x: points.map((point) => x[point]),
    y: points.map((point) => y[point]),
    mode: "markers",
    marker: { size, opacity, ...marker },
    name,
    showlegend: Boolean(name) && !unlisted,
  });
  if (paint.levels) {
    const of = (code) => paint.order.filter((point) => paint.codes[point] === code);
    const all = paint.colours.map((color, code) => trace(of(code), { color }, paint.levels[code] ?? paint.rest));
    return [all.at(-1), ...all.slice(0, -1)];
  }
  const colorbar = { title: { text: paint.title, side: "right" }, x: keyAt, thickness: 12, outlinewidth: 0 };
  if (paint.rest) colorbar.len = 0.7; // below the key
  const [cmin, cmax] = paint.range;
  const { true: rest = [], false: known = [] } = Object.groupBy(paint.order, (point) =>
    Number.isNaN(paint.values[point]),
  );
  const color = known.map((point) => paint.values[point]);
  const coloured = trace(known, { color, cmin, cmax, colorscale: colourscale(paint.stops), colorbar });
  return rest.length ? [trace(rest, { color: PALE }, paint.rest), coloured] : [coloured];
}
