// All that the reader has chosen is in `state`. `viewOf` works out what that puts on show, and the plot, legend, counts,
// table and pictures are each drawn from its answer. None of them remembers anything of its own.
const MAX_GROUPS = 200;
const ROWS_AT_A_TIME = 300;
const UNLABELLED = "#dedede";
const NO_COLOUR = "white";

const state = {
  level: 0,
  axes: hasWebGL ? 0 : data.axes.findIndex((choice) => choice.components.length === 2),
  colour: data.by,
  gene: "",
  view: "both",
  find: "",
  hidden: [], // the keys of groups
  chosen: undefined, // the key of a point; null once the reader has closed its panel
  sort: null, // { by: a column of the table, descending }
  rowLimit: ROWS_AT_A_TIME,
  camera: null, // in 3D, once it has been moved
  ranges: null, // in 2D, likewise
  notice: "", // about the last download
};

// A choice that no longer means the same after `change` is dropped with it.
function applyChange(change) {
  if ("level" in change || "colour" in change) state.hidden = state.hidden.filter((key) => !key.startsWith("atlas"));
  if ("level" in change || "axes" in change) state.camera = state.ranges = null;
  if ("level" in change || "find" in change) state.rowLimit = ROWS_AT_A_TIME;
  if ("find" in change) Object.assign(state, { chosen: undefined, sort: null });
  if (Object.keys(change).length) state.notice = "";
  Object.assign(state, change);
}

function pointsOf(layer, level) {
  const { rows, positions } = level[layer];
  return rows.map((i, n) => ({ key: `${layer} ${i}`, layer, i, name: data[layer].samples[i], position: positions[n] }));
}

// Sorts `points` into the groups that the legend lists. `describe` gives the name and look of the group with a code.
function grouped(points, codeOf, describe) {
  const members = new Map();
  for (const point of points) {
    const code = codeOf(point);
    if (!members.has(code)) members.set(code, []);
    members.get(code).push(point);
  }
  return [...members].sort(([a], [b]) => a - b).map(([code, own]) => {
    const { layer } = own[0];
    const group = { key: `${layer} ${code}`, layer, points: own, symbol: "circle", ...describe(code) };
    for (const point of own) point.group = group;
    return group;
  });
}

function atlasGroups(points, column) {
  if (!column.labels) {
    const kinds = [{ name: "with a value", colour: "#7c7b78", onScale: true }, { name: "(missing)", colour: UNLABELLED }];
    return grouped(points, ({ i }) => Number(column.values[i] === null), (code) => kinds[code]);
  }
  const describe = (code) => ({ name: column.labels[code], colour: column.colours[code] });
  const groups = grouped(points, ({ i }) => column.values[i], describe);
  if (groups.length <= MAX_GROUPS) return groups;
  const smallest = new Set(groups.sort((a, b) => b.points.length - a.points.length).slice(MAX_GROUPS - 1));
  const rest = { name: `(${count(smallest.size, "other label")})`, colour: UNLABELLED };
  const codeOf = ({ i, group }) => (smallest.has(group) ? Infinity : column.values[i]);
  return grouped(points, codeOf, (code) => (code === Infinity ? rest : describe(code)));
}

// A projected sample takes its label's colour only where the atlas is coloured by the same labels.
function projectedGroups(points, byLabel) {
  return grouped(points, ({ i }) => calledLabels?.values[i] ?? 0, (code) => {
    const name = calledLabels?.labels[code] ?? "projected";
    if (name === "unknown") return { name, symbol: "square", colour: "#111111" };
    return { name, symbol: "diamond", colour: byLabel && calledLabels ? calledLabels.colours[code] : NO_COLOUR };
  });
}

// The points whose name or any label matches, best first, each with its best `match`; and the texts that matched.
function findPoints(points, typed) {
  const searched = { atlas: data.atlas.columns.filter((column) => column.labels), projected: [calledLabels, reasons] };
  const texts = points.map(({ layer, i, name }) => [name, ...searched[layer].flatMap((column) => valueOf(column, i) ?? [])]);
  const matches = search([...new Set(texts.flat())], typed);
  const grades = new Map(matches.map(({ text, grade }) => [text, grade]));
  const byGrade = (a, b) => grades.get(a) - grades.get(b);
  points.forEach((point, n) => ([point.match] = texts[n].filter((text) => grades.has(text)).sort(byGrade)));
  const found = points.filter((point) => point.match !== undefined).sort((a, b) => byGrade(a.match, b.match));
  return { found, hints: matches.slice(0, 20).map((match) => match.text) };
}

async function viewOf(choices) {
  const level = data.levels[choices.level];
  const column = data.atlas.columns[choices.colour];
  const { gene, hints: geneHints } = await lookUpGene(choices.gene);
  const kind = gene ? choices.view : "group";
  const [atlas, projected] = [pointsOf("atlas", level), pointsOf("projected", level)];
  const points = [...atlas, ...projected];
  const everyGroup = [...atlasGroups(atlas, column), ...projectedGroups(projected, choices.colour === data.by && kind !== "gene")];

  // A gene is plotted by group only for samples that have both a rank and a place on the other axis.
  const canDraw = (group) => kind !== "box" || (group.layer === "atlas" && Boolean(column.labels || group.onScale));
  for (const group of everyGroup) group.shown = canDraw(group) && !choices.hidden.includes(group.key);

  const { found, hints: findHints } = choices.find.trim() ? findPoints(points, choices.find) : { found: null, hints: [] };
  if (found?.some((point) => point.group.shown)) {
    for (const point of points) point.emphasis = "faded";
    for (const point of found) point.emphasis = "found";
  }
  const grade = matcher(choices.find);
  const onlyMatch = found?.length === 1 ? found[0] : found?.find((point) => grade(point.name) === 0);
  const chosen = choices.chosen === undefined ? onlyMatch : points.find((point) => point.key === choices.chosen);

  const { components } = data.axes[choices.axes];
  const groups = everyGroup.filter(canDraw);
  return { choices, level, column, components, kind, gene, geneHints, atlas, projected, points, groups, found, findHints, chosen };
}

const shownAmong = (points) => points.filter((point) => point.group.shown);

// How many samples are drawn, in words.
function tally({ atlas, projected }) {
  const counts = [countOf(shownAmong(atlas).length, atlas.length, "sample")];
  if (projected.length) counts.push(countOf(shownAmong(projected).length, projected.length, "projected sample"));
  return counts.join(" · ");
}
