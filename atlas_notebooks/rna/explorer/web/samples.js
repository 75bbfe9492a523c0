// The table of samples, and the panel that describes the chosen one.
const confidenceOf = ({ layer, i }) => (layer === "projected" ? valueOf(columnOf(layer, "confidence"), i) : null);
const twoDecimals = (value) => value?.toFixed(2) ?? "";
const choose = (point) => update({ chosen: point.key });

// On a phone the panel lies over the page. This scrolls `part` out from under it, as far as keeps the height `y` in sight.
function uncover(part, y) {
  if ($("sample").hidden || getComputedStyle($("sample")).position !== "fixed") return;
  const covered = part.getBoundingClientRect().bottom - $("sample").getBoundingClientRect().top;
  scrollBy(0, Math.max(0, Math.min(covered, y - 60)));
}

// The table lists what Find found; or else the projected samples; or, with no query, the atlas's.
function tableOf({ found, atlas, projected, column, choices }) {
  const total = data.projected.samples.length;
  const points = [...(found ?? (total ? projected : atlas))];
  const labels = { atlas: calledLabels ? data.atlas.columns[data.by] : column, projected: calledLabels };
  const columns = [{ name: "sample", of: (point) => point.name }];
  if (calledLabels || found || !total) columns.push({ name: labels.atlas.name, of: ({ layer, i }) => valueOf(labels[layer], i) });
  if (calledLabels) columns.push({ name: "confidence", of: confidenceOf, write: twoDecimals });
  if (columns[choices.sort?.by]) {
    const { of } = columns[choices.sort.by];
    const compare = (a, b) => (choices.sort.descending ? -1 : 1) * (typeof a === "number" ? a - b : naturalOrder(a, b));
    const withBlanksLast = (a, b) => (a === null || b === null ? (a === null) - (b === null) : compare(a, b));
    points.sort((a, b) => withBlanksLast(of(a), of(b)));
  }
  let title = total ? `${countOf(points.length, total, "projected sample")} here` : count(points.length, "sample");
  if (found) {
    const nHidden = found.length - shownAmong(found).length;
    title = `Found ${count(found.length, "sample")}${nHidden ? `, ${whole(nHidden)} not shown` : ""}`;
  }
  return { title, columns, points };
}

function drawTable(view) {
  const { title, columns, points } = tableOf(view);
  const { sort, rowLimit } = view.choices;
  $("list-title").textContent = title;
  $("more").hidden = points.length <= rowLimit;

  const sortBy = (by) => {
    $("rows").scrollTop = 0;
    update({ sort: { by, descending: state.sort?.by === by && !state.sort.descending } });
  };
  renew($("table-head"), columns, () => columns.map(({ name }, by) =>
    element("th", { scope: "col" }, element("button", { onclick: () => sortBy(by) }, name))));
  [...$("table-head").children].forEach((cell, by) => {
    cell.ariaSort = sort?.by !== by ? "none" : sort.descending ? "descending" : "ascending";
  });

  const listed = points.slice(0, rowLimit);
  const cells = listed.map((point) => columns.map(({ of, write = written }) => write(of(point))));
  renew($("table-body"), listed.map((point, n) => [point.key, point.group.colour, point.match, cells[n]]), () => listed.map((point, n) => {
    const onclick = () => choose(point).then(() => uncover(row, Infinity));
    const row = element("tr", { onclick }, ...cells[n].map((text) => element("td", {}, text)));
    row.firstChild.prepend(swatch(point.group));
    const reason = point.layer === "projected" && valueOf(reasons, point.i);
    if (reason) row.cells[1].append(element("small", {}, reason));
    if (point.match && ![reason, ...cells[n]].includes(point.match)) row.firstChild.append(element("small", {}, point.match));
    return row;
  }));
  // The table is one stop for the Tab key; the arrow keys move within it.
  const current = listed.indexOf(view.chosen);
  [...$("table-body").children].forEach((row, n) => {
    Object.assign(row, { tabIndex: n === Math.max(current, 0) ? 0 : -1, ariaCurrent: n === current });
    row.classList.toggle("off", !listed[n].group.shown && view.kind !== "box");
  });
}

// Scrolls the table, and not the page, to the chosen sample's row.
function revealChosenRow() {
  const row = $("table-body").querySelector("[aria-current=true]")?.getBoundingClientRect();
  if (!row) return;
  const { top, bottom } = $("rows").getBoundingClientRect();
  $("rows").scrollTop += Math.max(0, row.bottom - bottom) - Math.max(0, top + $("table-head").offsetHeight - row.top);
}

function moveInTable(event) {
  const rows = [...$("table-body").children];
  const here = rows.indexOf(event.target);
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity, End: Infinity, Enter: 0, " ": 0 };
  if (!(event.key in steps)) return;
  event.preventDefault();
  const row = rows[Math.max(0, Math.min(rows.length - 1, here + steps[event.key]))];
  row.focus();
  row.click();
}

const rankFact = ({ gene }, { layer, i }) => (gene && layer === "atlas" ? [[rankTitle(gene), gene.ranks[i].toFixed(3)]] : []);

function columnFacts(columns, i) {
  return columns.filter((column) => valueOf(column, i) !== null).map((column) => [column.name, written(valueOf(column, i))]);
}

// The lines of a tooltip.
function briefly(view, point) {
  const isLabelled = valueOf(calledLabels, point.i) !== "unknown";
  const columns = point.layer === "atlas"
    ? [...new Set([view.column, data.atlas.columns[data.by], ...data.atlas.columns])].slice(0, 5)
    : ["label", isLabelled ? "confidence" : "closest", "reason"].map((name) => columnOf("projected", name));
  return [...rankFact(view, point), ...columnFacts(columns, point.i)].map(([name, text]) => `${name}: ${shorten(text, 60)}`);
}

const geneLinks = (names) => element("span", { className: "genes" }, ...names.map((gene) => link(gene, () => update({ gene }))));

// An atlas sample's name and label. It is a link where the sample is on this level's map.
function neighbour(view, name) {
  const point = view.atlas.find((each) => each.name === name);
  const label = valueOf(data.atlas.columns[data.by], data.atlas.samples.indexOf(name));
  const text = `${name} (${label})`;
  return element("div", {}, point ? link(text, () => choose(point)) : text);
}

// A projected sample's label in a sentence or two, and the evidence for it as pairs of a name and its content.
function verdictOn(view, point) {
  const call = (name) => valueOf(columnOf("projected", name), point.i);
  const isUnknown = call("label") === "unknown";
  const sentences = [element("p", {}, element("strong", {}, call("label")), isUnknown ? "" : `, with confidence ${twoDecimals(call("confidence"))}`)];
  if (call("detail")) sentences.push(element("p", { className: "notice" }, call("detail")));
  const genes = data.projected.evidence[point.i].map((row) => data.genes[row]);
  const nearest = ["nearest_1", "nearest_2", "nearest_3"].flatMap((name) => call(name) ?? []);
  const facts = [
    call("closest") !== call("label") && ["Closest label", call("closest")],
    genes.length && [`Genes for ${call("closest")}`, geneLinks(genes)],
    ["Runner-up", isUnknown ? call("runner_up") : `${call("runner_up")}, ${twoDecimals(call("runner_up_confidence"))}`],
    ["Most similar", ...nearest.map((name) => neighbour(view, name))],
    ["Correlation", `${twoDecimals(call("correlation"))} with the first`],
  ];
  return { sentences, facts: facts.filter(Boolean) };
}

function drawSample(view) {
  const point = view.chosen;
  const hadFocus = $("sample").contains(document.activeElement);
  $("sample").hidden = !point;
  if (!point) return $("sample").replaceChildren();
  const { sentences, facts } = point.layer === "projected" && calledLabels
    ? verdictOn(view, point)
    : { sentences: [], facts: [...rankFact(view, point), ...columnFacts(data[point.layer].columns, point.i)] };
  const heading = element("h2", { tabIndex: -1 }, swatch(point.group), point.name);
  $("sample").replaceChildren(
    heading,
    element("button", { id: "close", ariaLabel: "Close", onclick: () => update({ chosen: null }) }, "×"),
    ...sentences,
    point.group.shown ? "" : element("p", { className: "notice" }, "This sample is not shown in the plot."),
    element("dl", {}, ...facts.flatMap(([name, ...content]) => [element("dt", {}, name), element("dd", {}, ...content)])));
  if (hadFocus) heading.focus({ preventScroll: true });
}
