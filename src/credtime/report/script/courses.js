// A gene's course in each group of cells: the fitted one if the result has it, and otherwise a running mean.

import { page } from "report/state";

const STEPS = 40;
const FEWEST_CELLS = 4;
const { time } = page.cells;

export const fittedCurves = (gene, split) => gene.curves[page.splits.indexOf(split)];

export function coursesOf(gene, split) {
  return (
    fittedCurves(gene, split) ?? split.levels.map((_, group) => gene.values && runningMean(gene.values, split, group))
  );
}

// A local straight line. On a tree a cell counts for each lineage by its fate, so that the trunk is shared.
function runningMean(values, split, group) {
  const weights = split.weights?.[group] ?? split.values.map((code) => Number(code === group));
  const own = Float64Array.from(
    time.filter((at, cell) => cell < values.length && weights[cell] > 0.5 && !Number.isNaN(at)),
  ).sort();
  if (own.length < FEWEST_CELLS) return null;
  const spare = Math.floor(own.length / 100);
  const earliest = split.weights ? page.timeRange[0] : own[spare];
  const [start, end] = page.period ? [0, page.period] : [earliest, own.at(-1 - spare)];
  if (start === end) return null;

  const grid = Array.from({ length: STEPS + 1 }, (_, i) => start + ((end - start) * i) / STEPS);
  const bins = grid.map(() => ({ weight: 0, sum: 0 }));
  values.forEach((value, cell) => {
    const bin = bins[Math.round(((time[cell] - start) / (end - start)) * STEPS)];
    if (!bin) return;
    bin.weight += weights[cell];
    bin.sum += weights[cell] * value;
  });
  const width = 0.18 * STEPS * own.length ** -0.2;
  const means = bins.filter(({ weight }) => weight > 0).map(({ weight, sum }) => sum / weight);
  const [lowest, highest] = [Math.min(...means), Math.max(...means)];
  const mean = grid.map((_, at) => Math.min(Math.max(localLine(bins, at, width), lowest), highest));
  return { time: grid, mean };
}

function localLine(bins, at, width) {
  let [w, wx, wxx, wy, wxy] = [0, 0, 0, 0, 0];
  bins.forEach(({ weight, sum }, i) => {
    const x = page.period ? ((i - at + 1.5 * STEPS) % STEPS) - STEPS / 2 : i - at;
    const kernel = Math.exp(-0.5 * (x / width) ** 2);
    w += kernel * weight;
    wx += kernel * weight * x;
    wxx += kernel * weight * (x * x + 0.1); // the small excess steadies the slope where one bin has all the cells
    wy += kernel * sum;
    wxy += kernel * sum * x;
  });
  return (wxx * wy - wx * wxy) / (w * wxx - wx * wx);
}
