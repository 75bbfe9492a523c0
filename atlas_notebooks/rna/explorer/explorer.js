// The atlas explorer. Every change of a control redraws one Plotly figure from `data`, which explorer.py packs.
"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const plot = $("plot");
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#222" };
const hasWebGL = Boolean(document.createElement("canvas").getContext("webgl"));
const hiddenKeys = new Set(); // legend entries that the reader has switched off
let camera = { eye: { x: 1.35, y: -1.35, z: 0.75 }, center: { x: 0, y: 0, z: -0.15 } };

const level = () => data.levels[$("level").value];
const column = () => data.columns[$("colour").value];
const valueOf = (col, i) => (col.labels ? (col.values[i] === col.missing ? null : col.labels[col.values[i]]) : col.values[i]);
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const fill = (list, texts) => list.replaceChildren(...texts.map((text, i) => new Option(text, i)));

// Plotly reads a subset of HTML in every text, so the user's text goes in escaped.
function plain(value, limit = 60) {
  const text = typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(4) : value;
  const letters = [...String(text)];
  if (letters.length > limit) letters.splice(limit / 2, letters.length - limit + 1, "…");
  return letters.join("").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// ---- Unpacking and searching

function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

// The ranks of one block of genes, a row of samples for each: the inverse of `pack_ranks`.
async function rankBlock(block) {
  const bytes = new Uint8Array(await inflate(data.ranks[block]).arrayBuffer());
  const ranks = new Float64Array(bytes.length / 2);
  for (let i = 0, coarse = 0; i < ranks.length; i++) {
    coarse = (coarse + bytes[i]) % 256;
    ranks[i] = (4 * coarse + bytes[ranks.length + i]) / 1000;
  }
  const n = data.samples.length;
  return Array.from({ length: ranks.length / n }, (_, row) => ranks.subarray(row * n, (row + 1) * n));
}

// The texts that hold what was typed, in any letter case: exact matches first, then those that start with it.
function search(texts, typed) {
  const wanted = typed.trim().toLowerCase();
  const found = wanted ? texts.filter((text) => text.toLowerCase().includes(wanted)) : [];
  const exact = found.filter((text) => text.trim().toLowerCase() === wanted);
  const order = (text) => (text === typed.trim() ? -1 : text.toLowerCase().indexOf(wanted) * 1000 + text.length);
  return { exact: exact.sort((a, b) => order(a) - order(b)), found: found.sort((a, b) => order(a) - order(b)) };
}

function suggest(input, texts) {
  const matches = search(texts, input.value);
  input.list.replaceChildren(...matches.found.slice(0, 20).map((text) => new Option(text)));
  return matches;
}

async function chosenGene(notes) {
  const { exact, found } = suggest($("gene"), data.genes);
  if (!exact.length) {
    const hint = found.length ? ` Try ${found.slice(0, 5).join(", ")}.` : "";
    const typed = $("gene").value.trim();
    if (typed) notes.push(`No gene is called “${typed}” among the ${count(data.genes.length, "gene")} here.${hint}`);
    return null;
  }
  const row = data.genes.indexOf(exact[0]);
  if (!level().genes.includes(row)) notes.push(`${exact[0]} is not one of this map's genes: platform may sway its rank.`);
  return { name: exact[0], ranks: (await rankBlock(Math.floor(row / data.blockSize)))[row % data.blockSize] };
}

// ---- From samples to points, and from points to Plotly traces

// The points of one layer (the atlas, or the projected samples) at this level.
function pointsOf(layer, names, columns, searched = columns) {
  const ordered = [...columns].sort((a, b) => (b === column()) - (a === column()));
  const details = (i) => ordered.filter((col) => valueOf(col, i) !== null).slice(0, 12);
  return layer.rows.map((i, place) => ({
    i,
    position: layer.positions[place],
    texts: [names[i], ...searched.filter((col) => col.labels).flatMap((col) => valueOf(col, i) ?? [])],
    hover: [`<b>${plain(names[i])}</b>`, ...details(i).map((col) => `${plain(col.name)}: ${plain(valueOf(col, i))}`)].join("<br>"),
  }));
}

function highlight(points, notes) {
  if (!$("find").value.trim()) return;
  const { exact, found } = suggest($("find"), [...new Set(points.flatMap((point) => point.texts))]);
  const wanted = new Set(exact.length ? exact : found);
  const matches = points.filter((point) => point.texts.some((text) => wanted.has(text)));
  if (matches.length) for (const point of points) point.emphasis = "faded";
  for (const point of matches) point.emphasis = "found";
  const names = matches.slice(0, 4).map((point) => point.texts[0]).join(", ");
  notes.push(`Found ${count(matches.length, "sample")}${names && ": "}${names}${matches.length > 4 ? ", …" : "."}`);
}

// Traces for `points` in one panel. Each holds many groups, since 3D drawing slows down with every trace.
function markers(points, panel, axes, colourOf, marker, name) {
  return [undefined, "faded", "found"].flatMap((emphasis) => {
    const shown = points.filter((point) => point.emphasis === emphasis && !hiddenKeys.has(point.key));
    if (!shown.length) return [];
    const [x, y, z] = axes.map((axis) => shown.map((point) => point.position[axis]));
    const place = z
      ? { type: "scatter3d", z, scene: `scene${panel}` }
      : { type: hasWebGL && points.length > 3000 ? "scattergl" : "scatter", xaxis: `x${panel}`, yaxis: `y${panel}` };
    const size = marker.size * (emphasis === "found" ? 1.4 : 1) * (z ? (marker.symbol ? 0.45 : 0.6) : 1);
    const line = emphasis === "found" || marker.symbol ? { color: "#111", width: 1.2 } : { color: "#fff", width: z ? 0 : 0.5 };
    return {
      ...place, x, y, name, mode: "markers", showlegend: false, opacity: emphasis === "faded" ? 0.15 : 1,
      hoverinfo: emphasis === "faded" ? "skip" : "text", hovertext: shown.map((point) => point.hover),
      marker: { ...marker, size, line, color: shown.map(colourOf) },
    };
  });
}

// An empty trace that only makes a legend entry.
function legendEntry(key, name, points, marker) {
  const n = points.filter((point) => point.key === key).length;
  const entry = { x: [null], y: [null], xaxis: "x3", yaxis: "y3", mode: "markers", marker: { size: 9, ...marker } };
  return n ? { ...entry, key, name: `${plain(name, 36)} (${n})`, visible: hiddenKeys.has(key) ? "legendonly" : true } : [];
}

function colourScale(title, values, domain, colorscale) {
  const finite = values.filter((value) => value !== null).sort((a, b) => a - b);
  const colorbar = {
    title: { text: title, side: "top" }, orientation: "h", thickness: 10, len: 0.3, outlinewidth: 0,
    x: (domain[0] + domain[1]) / 2, y: 1, yanchor: "top", ypad: 0,
  };
  return { colorscale, colorbar, cmin: finite[0], cmax: finite.at(-1) };
}

function mapFigure(atlas, projected, gene, view) {
  const col = column();
  const axes = data.views[$("axes").value].axes;
  const panels = view === "both" ? ["group", "gene"] : [view];
  const traces = [];
  const layout = { xaxis3: { visible: false, domain: [0, 0.001] }, yaxis3: { visible: false, domain: [0, 0.001] } };
  const top = view === "group" && col.labels ? 1 : 0.88; // room for a colour scale
  const isUnknown = (point) => point.key === "unknown";
  panels.forEach((kind, n) => {
    const panel = n ? "2" : "";
    const domain = panels.length === 1 ? [0, 1] : [[0, 0.49], [0.51, 1]][n];
    const size = atlas.length > 2000 ? 5 : 8;
    const draw = (points, colourOf, marker, name) => traces.push(...markers(points, panel, axes, colourOf, marker, name));
    if (kind === "group" && col.labels) {
      draw(atlas, (point) => col.colours[col.values[point.i]], { size }, kind);
    } else {
      const [title, values] = kind === "gene" ? [`${plain(gene.name)} rank`, gene.ranks] : [plain(col.name), col.values];
      const score = (point) => values[point.i];
      layout[`coloraxis${panel}`] = colourScale(title, atlas.map(score), domain, kind === "gene" ? "Viridis" : "Cividis");
      draw(atlas.filter((point) => score(point) !== null), score, { size, coloraxis: `coloraxis${panel}` }, kind);
      draw(atlas.filter((point) => score(point) === null), () => "#dedede", { size }, kind);
    }
    // A projected sample takes its label's colour only where the legend explains that colour.
    const byLabel = kind === "group" && col.name === data.query.by && data.query.colours;
    const colourOf = (point) => (byLabel ? data.query.colours[point.i] : axes.length === 3 ? "#999" : "#fff");
    draw(projected.filter((point) => !isUnknown(point)), colourOf, { size: projected.length > 50 ? 8 : 11, symbol: "diamond" }, "projected");
    draw(projected.filter(isUnknown), () => "#111", { size: 8, symbol: "square" }, "unknown");

    const [xaxis, yaxis, zaxis] = axes.map((axis) => ({
      title: { text: plain(level().components[axis]), standoff: 8 }, range: [...level().ranges[axis]],
      zeroline: false, gridcolor: "#dde0e4", showspikes: false, tickfont: { size: 10, color: "#666" }, nticks: 7,
    }));
    if (zaxis) {
      const side = panels.length === 1 ? 0.95 : 0.7;
      const perspective = { camera: structuredClone(camera), aspectmode: "manual", aspectratio: { x: side, y: side, z: side } };
      layout[`scene${panel}`] = { domain: { x: domain }, xaxis, yaxis, zaxis, ...perspective };
    } else {
      layout[`xaxis${panel}`] = { ...xaxis, domain, anchor: `y${panel}`, matches: n ? "x" : undefined };
      layout[`yaxis${panel}`] = { ...yaxis, domain: [0, top], anchor: `x${panel}`, ...(n && { matches: "y", title: {}, showticklabels: false }) };
    }
  });
  traces.push(...[
    legendEntry("projected", "projected", projected, { symbol: "diamond-open", color: "#111" }),
    legendEntry("unknown", "projected, unknown", projected, { symbol: "square", color: "#111" }),
  ].flat());
  if (view !== "gene" && col.labels) {
    const present = [...new Set(atlas.map((point) => point.key))].sort((a, b) => a - b).slice(0, 200);
    traces.push(...present.map((key) => legendEntry(key, col.labels[key], atlas, { color: col.colours[key] })));
    layout.legend = { title: { text: `<b>${plain(col.name, 36)}</b>` } };
  }
  const [l, b] = axes.length === 3 ? [0, 0] : [60, 60];
  return { traces, layout: { ...layout, showlegend: true, margin: { l, b, r: 10, t: 24 } } };
}

function boxFigure(atlas, gene) {
  const col = column();
  const keys = [...new Set(atlas.map((point) => point.key))].sort((a, b) => a - b);
  const groups = col.labels && keys.length <= 200 ? keys.map((key) => atlas.filter((point) => point.key === key)) : [atlas];
  const traces = groups.map((members) => ({
    ...(col.labels ? { type: "box", boxpoints: "all", pointpos: 0, jitter: 0.6, hoveron: "points" } : { mode: "markers" }),
    x: members.map((point) => (col.labels ? keys.indexOf(point.key) : col.values[point.i])),
    y: members.map((point) => gene.ranks[point.i]),
    hoverinfo: "text", hovertext: members.map((point) => point.hover),
    marker: { color: col.colours?.[members[0].key] ?? "#0072b2", size: 5 }, line: { width: 1.2 },
    selectedpoints: members[0].emphasis && members.flatMap((point, n) => (point.emphasis === "found" ? n : [])),
  }));
  const ticks = col.labels && { tickvals: keys.map((_, n) => n), ticktext: keys.map((key) => plain(col.labels[key], 30)) };
  const xaxis = { title: { text: plain(col.name) }, automargin: true, zeroline: false, ...ticks };
  const yaxis = { title: { text: `${plain(gene.name)} rank` }, range: [-0.03, 1.03], zeroline: false };
  return { traces, layout: { xaxis, yaxis, showlegend: false, margin: { l: 60, b: 50, r: 20, t: 24 } } };
}

async function draw() {
  const notes = [];
  const gene = await chosenGene(notes);
  const atlas = pointsOf(level().atlas, data.samples, data.columns);
  const { samples, columns } = data.query;
  const projected = $("projected").checked ? pointsOf(level().projected, samples, columns, columns.slice(0, 1)) : [];
  for (const point of atlas) {
    point.key = column().labels && column().values[point.i];
    if (gene) point.hover += `<br>${plain(gene.name)} rank: ${gene.ranks[point.i].toFixed(3)}`;
  }
  for (const point of projected) point.key = data.query.unknown[point.i] ? "unknown" : "projected";
  highlight([...atlas, ...projected], notes);

  const view = gene ? $("view").value : "group";
  const { traces, layout } = view === "box" ? boxFigure(atlas, gene) : mapFigure(atlas, projected, gene, view);
  const look = {
    font: FONT, hovermode: "closest", hoverlabel: { bgcolor: "#fff", bordercolor: "#888", font: FONT, align: "left" },
    uirevision: [$("level").value, $("axes").value, view === "box"].join(),
    legend: { ...layout.legend, uirevision: $("colour").value },
  };
  const config = { responsive: true, displaylogo: false, modeBarButtonsToRemove: ["toImage", "select2d", "lasso2d"] };
  await Plotly.react(plot, traces, { ...layout, ...look }, config);
  $("view").disabled = !gene;
  $("summary").textContent = `${count(atlas.length, "sample")} · ${count(level().nGenes, "gene")} in the map`;
  if (samples.length) $("summary").append(` · ${level().projected.rows.length} of ${count(samples.length, "projected sample")} here`);
  $("status").textContent = notes.join(" ") || "Hover over a point for details. Click a legend entry to hide it, or double-click to show it alone.";
}

// Draws run one at a time, and of those that wait only the last runs.
let queue = Promise.resolve();
let latest = 0;
function redraw() {
  const ticket = ++latest;
  plot.ariaBusy = "true";
  queue = queue
    .then(() => ticket === latest && draw())
    .catch((error) => ($("status").textContent = `The plot could not be drawn: ${error.message}`))
    .then(() => (plot.ariaBusy = String(ticket !== latest)));
  return queue;
}

// ---- Downloads

// A spreadsheet runs text that starts with = + - or @, unless an apostrophe comes first.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const isFormula = /^\s*[=+\-@]/.test(value) && Number.isNaN(Number(value)) && !/^[+-]$/.test(value);
  return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

const csvLine = (cells) => cells.map(csvCell).join(",") + "\r\n";

function saveTable(name, header, lines) {
  const file = new Blob(["\ufeff", csvLine(header), ...lines], { type: "text/csv" }); // the mark tells Excel it is UTF-8
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${name}.csv` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function saveSamples(name, layer, names, columns, components) {
  const line = (i, n) => [names[i], ...layer.positions[n].slice(0, components.length), ...columns.map((col) => valueOf(col, i))];
  saveTable(name, ["sample", ...components, ...columns.map((col) => col.name)], layer.rows.map(line).map(csvLine));
}

async function saveRanks() {
  const { rows } = level().atlas;
  const digits = Array.from({ length: 1001 }, (_, n) => String(n / 1000));
  const lines = [];
  for (let block = 0; block < data.ranks.length; block++) {
    for (const ranks of await rankBlock(block)) {
      const values = rows.map((i) => digits[Math.round(ranks[i] * 1000)]);
      lines.push(`${csvCell(data.genes[lines.length])},${values.join(",")}\r\n`);
    }
  }
  saveTable("ranks", ["gene", ...rows.map((i) => data.samples[i])], lines);
}

// ---- Start

async function start() {
  const library = document.createElement("script");
  library.textContent = await inflate($("library").textContent).text();
  document.head.append(library);

  fill($("level"), data.levels.map((each) => each.name));
  fill($("colour"), data.columns.map((col) => col.name));
  fill($("axes"), data.views.map((view) => view.name));
  $("colour").value = data.colour;
  if (!hasWebGL && data.views[0].axes.length === 3) $("axes").options[0].remove();
  $("level").parentElement.hidden = data.levels.length === 1;
  $("projected").parentElement.hidden = $("save-projected").hidden = !data.query.samples.length;

  $("controls").onsubmit = (event) => event.preventDefault();
  $("controls").oninput = ({ target }) => {
    if (target.id === "colour") hiddenKeys.clear();
    redraw();
  };
  $("picture").onsubmit = (event) => {
    event.preventDefault();
    Plotly.downloadImage(plot, { filename: "atlas", format: $("format").value, width: +$("width").value, height: +$("height").value });
  };
  $("save-coordinates").onclick = () => saveSamples("coordinates", level().atlas, data.samples, [], level().components);
  $("save-samples").onclick = () => saveSamples("samples", level().atlas, data.samples, data.columns, []);
  $("save-projected").onclick = () => saveSamples("projected", level().projected, data.query.samples, data.query.columns, level().components);
  $("save-ranks").onclick = saveRanks;
  $("save-genes").onclick = () => saveTable("genes", ["gene"], level().genes.map((row) => csvLine([data.genes[row]])));

  await redraw();
  new ResizeObserver(() => plot.offsetWidth && Plotly.Plots.resize(plot)).observe(plot);
  plot.on("plotly_restyle", () => {
    for (const { key, visible } of plot.data) if (key !== undefined) hiddenKeys[visible === true ? "delete" : "add"](key);
    redraw();
  });
  // Turning one 3D panel turns the other.
  plot.on("plotly_relayout", (change) => {
    const turned = change["scene.camera"] ?? change["scene2.camera"];
    if (!turned) return;
    camera = turned;
    if (plot.layout.scene2) redraw();
  });
}

start();
