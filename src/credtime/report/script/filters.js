// What is typed above a column, as a test of its values. Text that cannot be understood gives null.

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

// The codes of the levels that are named, and the names that match none. A whole name matches only itself. Anything
// else, or a name followed by *, matches the start of a word.
export function nameFilter(typed, levels) {
  const names = levels.map((level) => level.toLowerCase());
  const exact = Map.groupBy(names.keys(), (code) => names[code]);
  const starting = (start) => [...names.keys()].filter((code) => startsAWord(names[code], start));
  const match = (term) => exact.get(term) ?? starting(term.replace(/\*$/, ""));
  const whole = typed.trim().toLowerCase();
  const phrases = exact.has(whole) ? [whole] : whole.split(/[,;\t\n]/).map((phrase) => phrase.trim());
  const terms = phrases.flatMap((phrase) => (match(phrase).length ? [phrase] : phrase.split(/ +/))).filter(Boolean);
  return { codes: new Set(terms.flatMap(match)), unknown: terms.filter((term) => !match(term).length) };
}

function startsAWord(text, start) {
  for (let at = text.indexOf(start); at >= 0; at = text.indexOf(start, at + 1)) {
    if (at === 0 || /[^\p{L}\p{N}]/u.test(text[at - 1])) return true;
  }
  return false;
}
