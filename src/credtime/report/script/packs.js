// Reading the data that _packs.py put in the page: deflated, in base 64, and unpacked only when asked for.

import { byId } from "report/dom";

export async function bytesOf(id) {
  const text = atob(byId(id).textContent);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

export async function jsonOf(id) {
  return JSON.parse(new TextDecoder().decode(await bytesOf(id)), revive);
}

function revive(_, value) {
  if (typeof value?.numbers !== "string") return value;
  return value.numbers ? value.numbers.replaceAll("inf", "Infinity").split(",").map(Number) : [];
}

// A column holds either numbers, or a code for each row and the text of each code.
export const entry = (column, row) => (column.levels ? (column.levels[column.values[row]] ?? "") : column.values[row]);
