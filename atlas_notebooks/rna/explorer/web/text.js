// Writing and searching text. Users' text enters the page only through `element`, and Plotly only through `plain`.
const $ = (id) => document.getElementById(id);

// Strings among `children` become text nodes, so they are never read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const link = (text, onclick) => element("button", { className: "link", onclick }, text);

// Plotly reads a subset of HTML in every text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Names tend to differ at their ends, so it is the middle that goes.
function shorten(text, limit) {
  const letters = [...text];
  if (letters.length > limit) letters.splice(limit / 2, letters.length - limit + 1, "…");
  return letters.join("");
}

const whole = (n) => n.toLocaleString("en");
const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const countOf = (n, total, noun) => (n === total ? count(n, noun) : `${whole(n)} of ${count(total, noun)}`);
const isFraction = (value) => typeof value === "number" && !Number.isInteger(value);
const written = (value, digits = 4) => String(isFraction(value) ? +value.toPrecision(digits) : (value ?? ""));
const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

// A function that says how well a text matches what was typed, in any letter case: from 0 for the same text, to
// Infinity for no match. A match that ends inside a number comes late, so that "CD3" offers CD3E before CD33.
// One or two letters must start a word, or "NK" would find "unknown". Quotes ask for the whole text.
function matcher(typed) {
  const quoted = typed.trim().match(/^["“](.+)["”]$/);
  const wanted = (quoted?.[1] ?? typed.trim()).toLowerCase();
  const literal = wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const end = /\d$/.test(wanted) ? "(?!\\d)" : "";
  const wordStart = `(?<!\\p{L})${literal}`;
  const partial = [`^${literal}${end}`, wordStart + end, wordStart, /^\p{L}{1,2}$/u.test(wanted) ? wordStart : literal];
  const patterns = wanted ? [`^\\s*${literal}\\s*$`, ...(quoted ? [] : partial)].map((each) => new RegExp(each, "iu")) : [];
  return (text) => {
    const place = patterns.findIndex((pattern) => pattern.test(text));
    return place < 0 ? Infinity : place;
  };
}

// The `texts` that match, best first.
function search(texts, typed) {
  const grade = matcher(typed);
  const matches = texts.map((text) => ({ text, grade: grade(text) })).filter((match) => match.grade < Infinity);
  return matches.sort((a, b) => a.grade - b.grade || a.text.length - b.text.length || naturalOrder(a.text, b.text));
}
