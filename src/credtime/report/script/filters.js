// What is typed above a column, as a test of its values. Text that cannot be understood gives null.

import { findGene } from "report/genes";
import { page } from "report/state";

const NUMBER = String.raw`[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?`;
const RANGE = new RegExp(`^(${NUMBER}) *(?:\\.\\.|to|-|–) *(${NUMBER})$`);
const LIMIT = new RegExp(`(<=|>=|<|>|=|) *(${NUMBER})`, "g");

// "<0.05", ">=1 <3", "0.2 to 0.5", or a number, which matches whatever rounds to it.
export function numberFilter(typed) {
  const text = typed.trim().toLowerCase().replaceAll("−", "-").replaceAll("≤", "<=").replaceAll("≥", ">=");
  // "0,05" can only be a decimal, and "1,000" is how the tables print a thousand.
  const plain = text.replace(/(?<![\d.])([1-9]\d{0,2}),(\d{3})(?!\d)/g, "$1$2").replace(/(\d),(\d)/g, "$1.$2");
  const range =
    /\de-\d+$/.test(plain) && !Number.isNaN(Number(plain)) ? null : plain.replace("..", " .. ").match(RANGE);
  if (range) return (value) => value >= Number(range[1]) && value <= Number(range[2]);
  if (/[^ ,;&]/.test(plain.replace(LIMIT, "").replaceAll("and", ""))) return null;
  const tests = [...plain.matchAll(LIMIT)].map(([, sign, digits]) => limitTest(sign, digits));
  return (value) => tests.every((test) => test(value));
}

function limitTest(sign, digits) {
  const limit = Number(digits);
  if (sign === "<") return (value) => value < limit;
  if (sign === "<=") return (value) => value <= limit;
  if (sign === ">") return (value) => value > limit;
  if (sign === ">=") return (value) => value >= limit;
  const [mantissa, exponent = 0] = digits.split("e");
  const lastPlace = 10 ** (Number(exponent) - (mantissa.split(".")[1]?.length ?? 0));
  return (value) => Math.abs(value - limit) <= lastPlace / 2;
}

// The codes of the levels that pass what is typed, with the terms that match nothing, and those taken as a start.
// Commas part alternatives. Spaces part words that must all be there, unless each row has but one name.
export function textFilter(typed, { levels, isGene, listsGenes }) {
  const match = isGene || listsGenes ? geneMatcher(levels, listsGenes) : wordMatcher(levels);
  const whole = typed.trim();
  const isOneName = (text) => levels.some((level) => level.toLowerCase() === text.toLowerCase());
  const phrases = !listsGenes && isOneName(whole) ? [whole] : whole.split(/[,;\t\n]/).map((phrase) => phrase.trim());
  const alternatives = phrases.filter(Boolean).flatMap((phrase) => {
    const words = phrase.split(/ +/);
    if ((isGene && isOneName(phrase)) || (listsGenes && findGene(phrase) !== undefined)) return [[phrase]];
    return isGene || (!listsGenes && words.every(isOneName)) ? words.map((word) => [word]) : [words];
  });
  const isAlone = alternatives.flat().length === 1;
  const matches = alternatives.map((terms) => terms.map((term) => ({ term, ...match(term, isAlone) })));
  const inAll = ([first, ...others]) => [...first.codes].filter((code) => others.every(({ codes }) => codes.has(code)));
  const termsThat = (test) => matches.flatMap((found) => found.filter(test).map(({ term }) => term));
  return {
    codes: new Set(matches.flatMap(inAll)),
    genes: new Set(matches.flat().flatMap(({ genes = [] }) => genes)),
    unknown: termsThat(({ codes }) => !codes.size),
    started: termsThat(({ codes, isStart }) => isStart && codes.size),
  };
}

// A gene's name matches that gene alone, even where the table lacks it. Only what names no gene, or ends in *, is
// taken as the start of a name, and never of a longer number: CDK1 is not the start of CDK18.
function geneMatcher(levels, areLists) {
  const holding = new Map();
  for (const [code, level] of levels.entries()) {
    for (const gene of areLists ? level.toLowerCase().split(", ") : [level.toLowerCase()]) {
      if (holding.has(gene)) holding.get(gene).push(code);
      else holding.set(gene, [code]);
    }
  }
  return (term, isAlone) => {
    const name = [term, page.genes.names[findGene(term)]]
      .map((text) => text?.toLowerCase())
      .find((n) => holding.has(n));
    const isStart = !name && isAlone && findGene(term) === undefined && !/[\d*]$/.test(term);
    const start = term.toLowerCase().replace(/\*$/, "");
    let genes = name ? [name] : [];
    if (!name && (isStart || term.endsWith("*"))) genes = [...holding.keys()].filter((gene) => gene.startsWith(start));
    return { genes, isStart, codes: new Set(genes.flatMap((gene) => holding.get(gene))) };
  };
}

// A term matches the start of any word, but a number only that number.
function wordMatcher(levels) {
  return (term) => {
    const literal = term.replace(/\*$/, "").replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    const pattern = new RegExp(String.raw`(?<![\p{L}\p{N}])${literal}${/\d$/.test(term) ? "(?!\\d)" : ""}`, "iu");
    return { codes: new Set([...levels.keys()].filter((code) => pattern.test(levels[code]))) };
  };
}
