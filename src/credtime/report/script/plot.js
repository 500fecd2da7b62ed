// A figure: Plotly's axes and lines, over a canvas that repaints 20,000 cells at once.

import { make } from "report/dom";
import { paintDots } from "report/dots";
import { INK } from "report/paint";

const CONFIG = { displayModeBar: false, showTips: false, showAxisDragHandles: false, doubleClick: "reset" };
const AXIS = {
  automargin: true,
  zeroline: false,
  showgrid: false,
  showline: true,
  linecolor: "#999",
  ticks: "outside",
};
const SHARPNESS = 2; // for fine screens, and for paper
const ON_TOUCH_SCREEN = matchMedia("(pointer: coarse)").matches;

export class Plot {
  constructor(figure) {
    this.figure = figure;
    this.box = figure.querySelector(".plot");
    this.canvas = make("canvas");
    this.chart = make("div", { class: "chart" });
    this.box.append(this.canvas, this.chart);
    new ResizeObserver(() => this.#followSize()).observe(this.box);
  }

  // `dots` is {x, y, paint}, and may be left out.
  async draw({ traces = [], layout = {}, dots = null }) {
    this.content = { traces, layout, dots };
    this.size = { width: this.box.clientWidth, height: this.box.clientHeight };
    const isNew = !this.chart.on;
    await Plotly.react(this.chart, ...styled(traces, { ...layout, ...this.size }, dots), CONFIG);
    if (isNew) this.chart.on("plotly_relayout", () => this.#paint());
    // With a view box the figure scales to the paper, where there is no time to draw it again.
    const { width, height } = this.size;
    for (const svg of this.chart.querySelectorAll(".main-svg")) svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.box.style.setProperty("--shape", width / height);
    this.#paint();
  }

  repaint(paint) {
    this.content.dots.paint = paint;
    this.#paint();
  }

  // Where a dot is, in pixels from the figure's corner, or null if it is out of view.
  place(point) {
    const { left, top, width, height, xRange, yRange } = this.area;
    const across = (this.content.dots.x[point] - xRange[0]) / (xRange[1] - xRange[0]);
    const down = (yRange[1] - this.content.dots.y[point]) / (yRange[1] - yRange[0]);
    return across >= 0 && across <= 1 && down >= 0 && down <= 1 ? [left + across * width, top + down * height] : null;
  }

  get radius() {
    return Math.min(
      Math.max(Math.sqrt((this.area.width * this.area.height) / this.content.dots.x.length) / 3.2, 1),
      3.5,
    );
  }

  #followSize() {
    const { clientWidth, clientHeight } = this.box;
    const resized = this.size && (clientWidth !== this.size.width || clientHeight !== this.size.height);
    if (resized && clientWidth && !matchMedia("print").matches) this.draw(this.content);
  }

  #paint() {
    const sharpness = this.content.dots ? SHARPNESS : 0;
    this.canvas.width = this.size.width * sharpness;
    this.canvas.height = this.size.height * sharpness;
    if (!this.content.dots) return;
    const frame = this.chart.querySelector(".nsewdrag");
    const [left, top, width, height] = ["x", "y", "width", "height"].map((name) => Number(frame.getAttribute(name)));
    const { xaxis, yaxis } = this.chart.layout;
    this.area = { left, top, width, height, xRange: xaxis.range, yRange: yaxis.range };

    paintDots(this.canvas, this.content.dots, (point) => this.place(point), this.radius, sharpness);
    this.box.dispatchEvent(new Event("painted"));
  }
}

// Dots on the canvas are no trace, so this stands for them in the key.
export const keyEntry = (name, color) => ({ x: [null], y: [null], mode: "markers", marker: { color }, name });

// The traces and layout that Plotly is given: in the house style, with the axes wide enough for the dots.
export function styled(traces, layout, dots) {
  const full = {
    font: { family: "system-ui, Helvetica, Arial, sans-serif", size: 12, color: INK },
    margin: { l: 8, r: 12, t: 12, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hovermode: "closest",
    dragmode: ON_TOUCH_SCREEN ? false : "zoom", // a finger on a figure should scroll the page
    ...layout,
  };
  for (const name of new Set(["xaxis", "yaxis", ...Object.keys(layout).filter((key) => /^[xy]axis/.test(key))])) {
    const { title = "", ...rest } = layout[name] ?? {};
    full[name] = { ...AXIS, tickcolor: "#999", ...rest, title: { text: title, standoff: 8, font: { size: 12 } } };
  }
  const heights = dots?.y.filter((_, point) => Number.isFinite(dots.x[point]));
  const corners = dots && { x: extent(dots.x), y: extent(heights), mode: "markers", opacity: 0, hoverinfo: "skip" };
  return literal([corners ? [...traces, { ...corners, showlegend: false }] : traces, full]);
}

function extent(values) {
  const known = values.filter(Number.isFinite);
  return [Math.min(...known), Math.max(...known)];
}

// Plotly reads HTML and TeX in any text, links included, so none may reach it.
function literal(value) {
  if (typeof value === "string")
    return value.replace(/[&<$]/g, (c) => `&#${c.charCodeAt(0)};`).replaceAll("\n", "<br>");
  if (Array.isArray(value)) return value.map(literal);
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, literal(item)]));
}
