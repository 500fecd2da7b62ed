// A paint gives each point a colour: `codes` index `colours`, and points are drawn in `order`.

export const PALE = "#dddddd";
export const INK = "#222222";
const SHADES = 48;

// Each scale but the cyclic one runs steadily from dark to light or back, so it reads without colour too.
export const SCALES = {
  time: ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"],
  amount: [PALE, "#fdbf7d", "#ee6a5f", "#a8327d", "#3b0f70"],
  cyclic: ["#4b1d5e", "#4470b8", "#b9c9d6", "#d08b63", "#9b3350", "#4b1d5e"],
};

export const colourscale = (stops) => stops.map((colour, i) => [i / (stops.length - 1), colour]);

export function paintLevels({ label, levels, colours, values }, only = null, rest = PALE) {
  const codes = values.map((code) => (code < 0 || (only !== null && code !== only) ? levels.length : code));
  const order = sortedBy(codes, (code) => code < levels.length);
  return { title: label, levels, colours: [...colours, rest], codes, order };
}

export function paintNumbers({ label, values, scale = "time", range = bulkOf(values) }) {
  const [low, high] = range;
  const shade = (value) => Math.round((SHADES - 1) * Math.min(Math.max((value - low) / (high - low || 1), 0), 1));
  const codes = values.map((value) => (Number.isNaN(value) ? SHADES : shade(value)));
  const colours = Array.from({ length: SHADES }, (_, i) => blend(SCALES[scale], i / (SHADES - 1)));
  // Amounts are mostly zero, and the few high ones must not lie underneath.
  const order = sortedBy(codes, (code) => code < SHADES && (scale === "amount" ? 1 + code : 1));
  return { title: label, range, stops: SCALES[scale], colours: [...colours, PALE], codes, order, values };
}

// The range of the values, but for a few outliers that would take all the colour.
function bulkOf(values) {
  const sorted = Float64Array.from(values.filter(Number.isFinite)).sort();
  const high = sorted.at(-1 - Math.floor(sorted.length / 500));
  return [sorted[0], high > sorted[0] ? high : sorted.at(-1)];
}

function sortedBy(codes, rank) {
  const layers = Array.from({ length: SHADES + 1 }, () => []);
  for (let point = 0; point < codes.length; point++) layers[Number(rank(codes[point]))].push(point);
  return layers.flat();
}

function blend(stops, at) {
  const left = Math.min(Math.floor(at * (stops.length - 1)), stops.length - 2);
  const share = at * (stops.length - 1) - left;
  const [from, to] = [stops[left], stops[left + 1]].map(channels);
  const mixed = from.map((value, i) => Math.round(value + share * (to[i] - value)));
  return `#${mixed.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
}

export const channels = (colour) => [1, 3, 5].map((i) => Number.parseInt(colour.slice(i, i + 2), 16));
