// Numbers as a reader wants them.

export function number(value) {
  if (Number.isNaN(value)) return "";
  if (!Number.isFinite(value)) return value > 0 ? "∞" : "-∞";
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-3)) return value.toExponential(1);
  return size >= 100 ? count(Math.round(value)) : String(Number(value.toPrecision(3)));
}

export const count = (value) => value.toLocaleString("en");

export const interval = (lower, upper) => `${number(lower)} to ${number(upper)}`;

export const shown = (value) => (typeof value === "number" ? number(value) : value);

export const shortened = (text, most = 24) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
