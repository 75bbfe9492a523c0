// From a view to a Plotly figure of a given size in pixels. Plotly draws the points and axes, and nothing else.
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#222" };
const AXIS = { zeroline: false, gridcolor: "#dde0e4", showspikes: false, tickfont: { size: 10, color: "#555" }, tickangle: 0 };
const CAMERA = { eye: { x: 1.35, y: -1.35, z: 0.75 }, center: { x: 0, y: 0, z: -0.15 }, up: { x: 0, y: 0, z: 1 } };
const SCALE_HEIGHT = 54; // above each panel, for its colour scale
const BOX_HEIGHT = 18;
const BOX_MARGINS = { t: 50, b: 10, r: 16 };
// Plotly draws each symbol at a size of its own in 3D. These factors give them the proportions that they have in 2D.
const SIZE_IN_3D = { circle: 0.45, diamond: 0.62, square: 0.45 };

const titled = (text) => ({ text: plain(shorten(text, 40)), standoff: 8 });
const rankTitle = (gene) => `${gene.name} rank`;

// A panel has a `name`, a `suffix` for Plotly's names, the `placeOf` a point, a marker `size`, and the `values` of any scale.
function markerTrace(view, { name, suffix, placeOf, size, values }, points, isScaled) {
  const { emphasis, group: { symbol } } = points[0];
  const places = points.map(placeOf);
  const [x, y, z] = places[0].map((_, axis) => places.map((place) => place[axis]));
  const type = hasWebGL && view.points.length > 3000 && view.kind !== "box" ? "scattergl" : "scatter";
  const where = z ? { type: "scatter3d", z, scene: `scene${suffix}` } : { type, xaxis: `x${suffix}`, yaxis: `y${suffix}` };
  const colourOf = ({ group }) => (name === "gene" && symbol === "diamond" ? NO_COLOUR : group.colour);
  const standsOut = emphasis === "found" || (symbol !== "circle" && view.projected.length <= 50);
  const marker = {
    symbol,
    size: size * (standsOut ? 1.3 : 1) * (z ? SIZE_IN_3D[symbol] : 1),
    line: emphasis === "found" || symbol !== "circle" ? { color: "#111", width: 1 } : { color: "#fff", width: 0.5 },
    ...(isScaled ? { color: points.map(({ i }) => values[i]), coloraxis: `coloraxis${suffix}` } : { color: points.map(colourOf) }),
  };
  const customdata = points.map((point) => point.key);
  return { ...where, x, y, name, customdata, mode: "markers", marker, opacity: emphasis === "faded" ? 0.15 : 1 };
}

// The shown points, from back to front. Each trace holds many groups, since 3D drawing slows down with every trace.
function markers(view, panel) {
  const isScaled = ({ layer, i }) => layer === "atlas" && (panel.values?.[i] ?? null) !== null;
  const shown = shownAmong(view.points);
  const [atlas, projected] = [[["circle", false], ["circle", true]], [["diamond", false], ["square", false]]];
  const kinds = panel.name === "gene" ? [...projected, ...atlas] : [...atlas, ...projected]; // nothing may cover a gene's colours
  return [undefined, "faded", "found"].flatMap((emphasis) =>
    kinds.flatMap(([symbol, scaled]) => {
      const points = shown.filter((point) => point.emphasis === emphasis && point.group.symbol === symbol && isScaled(point) === scaled);
      return points.length ? markerTrace(view, panel, points, scaled) : [];
    }));
}

// An arrow to the chosen sample, which no other point can cover.
function arrow({ chosen }, { suffix, placeOf }) {
  if (!chosen?.group.shown) return [];
  const [x, y, z] = placeOf(chosen);
  const where = z === undefined ? { xref: `x${suffix}`, yref: `y${suffix}` } : { z };
  return [{ x, y, ...where, text: "", ax: 24, ay: -32, arrowhead: 2, arrowwidth: 2.5, arrowcolor: "#e0002a", standoff: 3 }];
}

// The scale spans the whole level, so that hiding a group changes no other's colours.
function colourScale(view, { title, values, colorscale }, corner) {
  const numbers = view.atlas.flatMap(({ i }) => values[i] ?? []).sort((a, b) => a - b);
  const [cmin, cmax] = [numbers[0] ?? 0, numbers.at(-1) ?? 1];
  const tickvals = [...new Set([cmin, (cmin + cmax) / 2, cmax])];
  const colorbar = {
    ...corner, xanchor: "left", yanchor: "top", ypad: 2, orientation: "h", lenmode: "pixels", len: 190, thickness: 9, outlinewidth: 0,
    title: { text: plain(shorten(title, 28)), side: "top", font: FONT }, tickangle: 0, tickfont: AXIS.tickfont,
    tickvals, ticktext: tickvals.map((value) => written(value, 3)),
  };
  return { colorscale, colorbar, cmin, cmax };
}

// The groups, a gene, or both: side by side or one above the other, whichever leaves the panels nearer to square.
function mapFigure(view, width, height) {
  const { level, column, components, gene, choices } = view;
  const is3D = components.length === 3;
  const scales = {
    group: column.labels ? {} : { title: column.name, values: column.values, colorscale: "Cividis" },
    gene: gene && { title: rankTitle(gene), values: gene.ranks, colorscale: "Viridis" },
  };
  const names = view.kind === "both" ? ["group", "gene"] : [view.kind];
  const [across, down] = height > width ? [1, names.length] : [names.length, 1];
  const [panelWidth, panelHeight] = [width / across, height / down];
  const size = Math.max(5, Math.min(view.points.length > 2000 ? 5 : 9, Math.min(panelWidth, panelHeight) / 60));
  const [traces, layout] = [[], { margin: { l: 0, r: 0, t: 0, b: 0, autoexpand: false }, dragmode: is3D ? "turntable" : "pan" }];
  names.forEach((name, n) => {
    const suffix = n ? "2" : "";
    const placeOf = (point) => components.map((component) => point.position[component]);
    const panel = { name, suffix, placeOf, size, values: scales[name].values };
    traces.push(...markers(view, panel));

    const [left, top] = across > 1 ? [n * panelWidth, 0] : [0, n * panelHeight];
    const inset = (l, t, r, b) => ({
      x: [(left + l) / width, (left + panelWidth - r) / width],
      y: [1 - (top + panelHeight - b) / height, 1 - (top + t) / height],
    });
    if (scales[name].values) layout[`coloraxis${suffix}`] = colourScale(view, scales[name], { x: (left + 16) / width, y: 1 - (top + 4) / height });
    const [xaxis, yaxis, zaxis] = components.map((component, axis) => ({
      ...AXIS, title: titled(level.components[component]), nticks: 7, range: [...(choices.ranges?.[axis] ?? level.ranges[component])],
    }));
    if (is3D) {
      const side = Math.min(0.9, (0.74 * panelWidth) / panelHeight); // the camera fits a scene to its height only
      const shape = { aspectmode: "manual", aspectratio: { x: side, y: side, z: side }, camera: structuredClone(choices.camera ?? CAMERA) };
      layout[`scene${suffix}`] = { domain: inset(0, 0, 0, 0), xaxis, yaxis, zaxis, ...shape, hovermode: false, annotations: arrow(view, panel) };
    } else {
      const domain = inset(48, names.some((each) => scales[each].values) ? SCALE_HEIGHT : 40, 12, 44);
      layout.annotations = [...(layout.annotations ?? []), ...arrow(view, panel)];
      layout[`xaxis${suffix}`] = { ...xaxis, domain: domain.x, anchor: `y${suffix}`, ...(n && { matches: "x" }) };
      layout[`yaxis${suffix}`] = { ...yaxis, domain: domain.y, anchor: `x${suffix}`, ...(n && { matches: "y" }) };
    }
  });
  return { traces, layout: { ...layout, height } };
}

// A gene against a numeric column.
function trendFigure(view, width, height) {
  const { column, gene } = view;
  const panel = { name: "group", suffix: "", size: 7, placeOf: ({ i }) => [column.values[i], gene.ranks[i]] };
  const xaxis = { ...AXIS, title: titled(column.name), fixedrange: true };
  const yaxis = { ...AXIS, title: titled(rankTitle(gene)), range: [-0.03, 1.03], fixedrange: true };
  const layout = { xaxis, yaxis, height, dragmode: false, margin: { l: 52, r: 16, t: 16, b: 48 }, annotations: arrow(view, panel) };
  return { traces: markers(view, panel), layout };
}

// A gene by group. Each has a row that is high enough for its name, so the figure may be taller than was asked.
function boxFigure(view, width, height) {
  const { ranks } = view.gene;
  const groups = view.groups.filter((group) => group.shown);
  const rows = new Map(groups.map((group, row) => [group, row]));
  const boxes = groups.map(({ points, colour }, row) => ({
    type: "box", orientation: "h", x: points.map(({ i }) => ranks[i]), y0: row, width: 0.7, boxpoints: false,
    line: { color: "#777", width: 1 }, fillcolor: `${colour}33`,
  }));
  const spread = (i) => 0.5 * (((i * 0.618034) % 1) - 0.5); // the golden ratio scatters neighbours evenly
  const placeOf = ({ i, group }) => [ranks[i], rows.get(group) + (group.points.length > 1 ? spread(i) : 0)];
  const xaxis = { ...AXIS, title: titled(rankTitle(view.gene)), side: "top", range: [-0.03, 1.03], nticks: 6, fixedrange: true };
  const yaxis = {
    ...AXIS, range: [Math.max(groups.length, 1) - 0.5, -0.5], showgrid: groups.length > 20, fixedrange: true, automargin: true, tickfont: FONT,
    tickvals: groups.map((_, row) => row), ticktext: groups.map(({ name }) => `${plain(shorten(name, Math.floor(width / 18)))} `),
  };
  const needed = BOX_MARGINS.t + BOX_MARGINS.b + BOX_HEIGHT * groups.length;
  const layout = { xaxis, yaxis, height: Math.max(height, needed), dragmode: false, margin: { ...BOX_MARGINS, l: 20 } };
  const panel = { name: "group", suffix: "", size: 6, placeOf };
  return { traces: [...boxes, ...markers(view, panel)], layout: { ...layout, annotations: arrow(view, panel) } };
}

function figureOf(view, width, height) {
  const build = view.kind !== "box" ? mapFigure : view.column.labels ? boxFigure : trendFigure;
  const { traces, layout } = build(view, width, height);
  const common = { width, font: FONT, showlegend: false, hovermode: false };
  if (traces.length) return { data: traces, layout: { ...layout, ...common } };
  const notice = { text: "No sample is shown.", showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 };
  const blank = { xaxis: { visible: false }, yaxis: { visible: false }, margin: { l: 0, r: 0, t: 0, b: 0 }, dragmode: false };
  return { data: [], layout: { ...common, ...blank, height, annotations: [notice] } };
}
