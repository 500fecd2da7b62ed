// What a table shows of one value.

import { button, make } from "report/dom";
import { interval, number } from "report/format";
import { findGene } from "report/genes";
import { entry } from "report/packs";

const MOST_GENES_LISTED = 8;

export function content(column, row, columns, isLink) {
  const value = entry(column, row);
  if (isLink) return make("button", { type: "button", class: "gene" }, value);
  if (column.listsGenes) return geneList(value);
  if (column.levels || Number.isNaN(value)) return make("span", {}, column.levels ? value : "");
  const ends = column.ends?.map((name) =>
    entry(
      columns.find((other) => other.name === name),
      row,
    ),
  );
  const known = ends && !ends.some(Number.isNaN) && ends[0] !== ends[1];
  return make("span", {}, number(value), ...(known ? [" ", make("small", {}, `(${interval(...ends)})`)] : []));
}

// The genes that were searched for come first, where they can be seen.
export function geneList(text, wanted = new Set(), most = MOST_GENES_LISTED) {
  const isWanted = (name) => wanted.has(name.toLowerCase());
  const names = text ? text.split(", ").sort((a, b) => isWanted(b) - isWanted(a)) : [];
  const links = names.slice(0, most).map((name) => {
    const position = findGene(name);
    const attributes = { type: "button", class: isWanted(name) ? "gene wanted" : "gene", "data-gene": position };
    return position === undefined ? name : make("button", attributes, name);
  });
  const list = make("span", { class: "gene-list" }, ...links.flatMap((link) => [link, " "]));
  const expand = () => {
    const whole = geneList(text, wanted, names.length);
    list.replaceWith(whole);
    whole.children[most]?.focus();
  };
  if (names.length > most) list.append(button(expand, { class: "more" }, `and ${names.length - most} more`));
  return list;
}
