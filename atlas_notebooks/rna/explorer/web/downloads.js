// Pictures and tables of the level on show.
const GLYPHS = { circle: "●", diamond: "◆", square: "■" };
const HEADING_HEIGHT = 60;

// Such as "Blood-atlas_all-myeloid_ranks".
function fileName(what) {
  const parts = [document.title, onShow.level.name, what];
  return parts.map((part) => shorten(part, 60).match(/[\p{L}\p{N}+]+/gu)?.join("-")).filter(Boolean).join("_");
}

// ---- Pictures

// The legend of the shown groups as columns of text, in the largest type at which it takes no more than `room` across.
function legendColumns(view, room, height) {
  const lines = legendParts(view).flatMap(({ title, groups }) => {
    const entries = groups.filter((group) => group.shown).map(({ name, points, symbol, colour }) => {
      const text = `${shorten(name, 44)} (${whole(points.length)})`;
      const glyph = colour === NO_COLOUR ? "◇" : `<span style="color:${colour}">${GLYPHS[symbol]}</span>`;
      return { text: `${GLYPHS[symbol]} ${text}`, markup: `${glyph} ${plain(text)}` };
    });
    return entries.length ? [{ text: shorten(title, 44), markup: `<b>${plain(shorten(title, 44))}</b>` }, ...entries, { text: "", markup: " " }] : [];
  });
  const pen = document.createElement("canvas").getContext("2d");
  for (let size = 13; ; size--) {
    pen.font = `${size}px ${FONT.family}`;
    const perColumn = Math.floor(height / (1.3 * size)) - 1; // 1.3 is Plotly's line spacing
    const columns = [];
    let width = 0;
    for (let start = 0; start < lines.length; start += perColumn) {
      const own = lines.slice(start, start + perColumn);
      columns.push({ left: width, size, markup: own.map((line) => line.markup).join("<br>") });
      width += Math.ceil(1.15 * Math.max(...own.map((line) => pen.measureText(line.text).width))) + 8; // allows for bold type
    }
    if (width <= room || size === 9) return { columns, width };
  }
}

// The figure on show under a heading, with its whole legend. It grows past the size asked for only if its text cannot fit.
function pictureOf(view, width, height) {
  const room = width / 2;
  const legend = view.kind === "box" ? { columns: [], width: 0 } : legendColumns(view, room, height - HEADING_HEIGHT);
  const { data: traces, layout } = figureOf(view, Math.round(width - Math.min(legend.width, room)), height - HEADING_HEIGHT);
  const margin = { ...layout.margin, t: layout.margin.t + HEADING_HEIGHT, r: layout.margin.r + legend.width };
  const annotations = legend.columns.map(({ left, size, markup }) => ({
    text: markup, font: { size }, align: "left", showarrow: false,
    xref: "paper", x: 1, xanchor: "left", xshift: left, yref: "paper", y: 1, yanchor: "top",
  }));
  const details = [
    tally(view),
    view.kind === "box" && `by ${view.column.name}`,
    view.found && `Found: ${view.choices.find.trim()}`,
    view.chosen?.group.shown && `Arrow: ${view.chosen.name}`,
    hiddenText(view),
  ];
  const title = {
    text: `<b>${plain(shorten(document.title, 60))}</b> · level: ${plain(view.level.name)}`, font: { size: 15 },
    subtitle: { text: plain(details.filter(Boolean).join(" · ")), font: { size: 11, color: "#555" } },
    xref: "container", x: 0, xanchor: "left", yref: "container", y: 1, yanchor: "top", pad: { l: 12, t: 12 },
  };
  const size = { width: layout.width + legend.width, height: layout.height + HEADING_HEIGHT };
  return { data: traces, layout: { ...layout, ...size, margin, title, annotations: [...(layout.annotations ?? []), ...annotations] } };
}

async function savePicture() {
  keepCamera();
  const view = await viewOf(structuredClone(state));
  const asked = { width: +$("width").value, height: +$("height").value };
  const picture = pictureOf(view, asked.width, asked.height);
  const { width, height } = picture.layout;
  const subject = [view.kind !== "gene" && view.column.name, view.kind !== "group" && view.gene.name].filter(Boolean).join(" ");
  await Plotly.downloadImage(picture, { filename: fileName(subject), format: $("format").value, width, height });
  if (width > asked.width || height > asked.height) update({ notice: `The picture was enlarged to ${width} × ${height} pixels, to hold every label.` });
}

// ---- Tables

// A spreadsheet runs text that starts with = + - or @, unless an apostrophe comes first.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const isFormula = /^\s*[=+\-@]/.test(value) && Number.isNaN(Number(value)) && !/^[+-]$/.test(value);
  return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

const csvLine = (cells) => cells.map(csvCell).join(",") + "\r\n";

function saveTable(name, header, lines) {
  const file = new Blob(["\ufeff", csvLine(header), ...lines], { type: "text/csv" }); // the mark tells Excel it is UTF-8
  const href = URL.createObjectURL(file);
  element("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function saveSamples(what, points, components, columns) {
  const cells = ({ name, position, i }) => [name, ...position.slice(0, components.length), ...columns.map((column) => valueOf(column, i))];
  saveTable(fileName(what), ["sample", ...components, ...columns.map((column) => column.name)], points.map(cells).map(csvLine));
}

async function saveRanks() {
  const [name, points] = [fileName("ranks"), onShow.atlas];
  const digits = Array.from({ length: 1001 }, (_, n) => String(n / 1000));
  const lines = [];
  for (let block = 0; block < data.ranks.length; block++) {
    for (const ranks of await rankBlock(block)) {
      const values = points.map(({ i }) => digits[Math.round(ranks[i] * 1000)]);
      lines.push(`${csvCell(data.genes[lines.length])},${values.join(",")}\r\n`);
    }
  }
  saveTable(name, ["gene", ...points.map((point) => point.name)], lines);
}

function watchDownloads() {
  $("picture").onsubmit = (event) => {
    event.preventDefault();
    savePicture().catch((error) => update({ notice: `The picture could not be made: ${error.message}` }));
  };
  $("save-coordinates").onclick = () => saveSamples("coordinates", onShow.atlas, onShow.level.components, []);
  $("save-samples").onclick = () => saveSamples("samples", onShow.atlas, [], data.atlas.columns);
  $("save-projected").onclick = () => saveSamples("projected", onShow.projected, onShow.level.components, data.projected.columns);
  $("save-ranks").onclick = saveRanks;
  $("save-genes").onclick = () => saveTable(fileName("genes"), ["gene"], onShow.level.genes.map((row) => csvLine([data.genes[row]])));
}
