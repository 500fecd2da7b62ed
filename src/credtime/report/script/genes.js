// One gene's expression and fitted curves, unpacked from the chunk of genes that holds it.

import { bytesOf } from "report/packs";
import { change, page, state } from "report/state";

const { genes } = page;
const positions = new Map();
for (const fold of [(name) => name.toLowerCase(), (name) => name]) {
  for (const names of [...genes.aliases, genes.names]) {
    for (let i = names.length - 1; i >= 0; i--) if (names[i]) positions.set(fold(names[i]), i);
  }
}

export const findGene = (name) => positions.get(name) ?? positions.get(name.trim().toLowerCase());

export async function readGene(position) {
  const fitted = page.splits.map(({ curves }) => readCurves(curves, position));
  const [values, ...curves] = await Promise.all([readValues(position), ...fitted]);
  return { position, name: genes.names[position], values, curves };
}

let latest = null;

// `view` has any other changes to the state.
export async function showGene(position, split = state.usualSplit, view = {}) {
  latest = position;
  const gene = await readGene(position);
  if (latest === position) await change({ gene, split, byGene: gene.values !== null, level: null, ...view });
}

// A chunk is a bit for each gene and cell, then a code for each bit that is set. With sizes, it codes a count's log.
async function readValues(position) {
  if (!genes.expression || Number.isNaN(genes.expression.low[position])) return null;
  const { packs, nCells, low, step, size } = genes.expression;
  const chunk = Math.floor(position / genes.chunk);
  const bytes = await bytesOf(packs[chunk]);
  const rowBytes = Math.ceil(nCells / 8);
  const start = (position % genes.chunk) * rowBytes;
  let next = Math.min(genes.chunk, genes.names.length - chunk * genes.chunk) * rowBytes;
  for (let i = 0; i < start; i++) for (let bits = bytes[i]; bits; bits &= bits - 1) next++;
  return Array.from({ length: nCells }, (_, cell) => {
    if (!(bytes[start + (cell >> 3)] & (128 >> (cell & 7)))) return low[position];
    const value = low[position] + bytes[next++] * step[position];
    return size ? Math.log1p(Math.round(Math.exp(value)) / size[cell]) : value;
  });
}

// A chunk is gene × (mean, lower, upper) × curve × time, each code as its step from the one before. Code 0 is a gap.
async function readCurves(curves, position) {
  if (!curves || Number.isNaN(curves.low[position])) return null;
  const { packs, times, nBands, low, step } = curves;
  const bytes = await bytesOf(packs[Math.floor(position / genes.chunk)]);
  let next = (position % genes.chunk) * nBands * times.length * times[0].length;
  const decoded = (grid) => {
    let code = 0;
    return grid.map(() => {
      code = (code + bytes[next++]) & 255;
      return code ? low[position] + (code - 1) * step[position] : Number.NaN;
    });
  };
  const [mean, lower, upper] = Array.from({ length: nBands }, () => times.map(decoded));
  return times.map((time, i) => ({ time, mean: mean[i], lower: lower?.[i], upper: upper?.[i] }));
}
