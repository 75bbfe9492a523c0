// The loop: a control calls `update`, which changes the state and draws the whole page from it again.
const CONTROLS = ["level", "axes", "colour", "find", "gene", "view"]; // each has the id of its field in the state
const PLOT_OPTIONS = { displayModeBar: false, scrollZoom: true, doubleClick: false, showTips: false, showAxisDragHandles: false };
let onShow = null; // the view that was drawn last

function notesOn({ gene, geneHints, choices, level, kind, atlas, projected, column }) {
  const notes = choices.notice ? [`${choices.notice} `] : [];
  if (!gene && choices.gene.trim()) {
    notes.push(`No gene is called “${choices.gene.trim()}” among the ${count(data.genes.length, "gene")} here. `);
    if (geneHints.length) notes.push("Try: ", geneLinks(geneHints.slice(0, 6)));
  }
  if (gene && !level.genes.includes(gene.row)) notes.push(`${gene.name} is not one of this map's genes: platform may sway its rank. `);
  if (kind === "box" && projected.length) notes.push("Projected samples are left out, since the page does not hold their ranks. ");
  if (kind === "box" && atlas.some(({ i }) => column.values[i] === null)) notes.push(`Samples with no ${column.name} are left out.`);
  return notes;
}

function drawControls(view) {
  for (const id of CONTROLS) if ($(id).value !== String(state[id])) $(id).value = state[id];
  for (const [id, hints] of [["gene-hints", view.geneHints], ["find-hints", view.findHints]]) {
    renew($(id), hints, () => hints.map((text) => new Option(text)));
  }
  $("view").disabled = !view.gene;
  $("axes").disabled = $("zoom").hidden = view.kind === "box";
  $("summary").textContent = `${tally(view)} · ${count(view.level.nGenes, "gene")} in the map`;
  $("status").replaceChildren(...notesOn(view));
}

async function drawPlot(view) {
  const frame = $("frame");
  frame.className = view.kind === "both" ? "pair" : view.kind === "box" ? "tall" : "";
  if (!frame.clientWidth) return; // in a notebook's hidden tab; it is drawn when it gets a size
  const figure = figureOf(view, frame.clientWidth, frame.clientHeight);
  await Plotly.react(plot, { ...figure, config: { ...PLOT_OPTIONS, scrollZoom: view.kind !== "box" } });
}

async function draw() {
  const view = await viewOf(structuredClone(state));
  const isNewChoice = view.chosen?.key !== onShow?.chosen?.key;
  onShow = view;
  hideTooltip();
  for (const part of [drawControls, drawHidden, drawLegend, drawTable, drawSample]) part(view);
  if (isNewChoice) revealChosenRow();
  await drawPlot(view);
}

// Draws run one at a time, and of those that wait only the last runs.
let queue = Promise.resolve();
let latest = 0;
function update(change = {}) {
  keepCamera();
  movedScene = undefined;
  applyChange(change);
  const ticket = ++latest;
  plot.ariaBusy = "true";
  queue = queue
    .then(() => ticket === latest && draw())
    .catch((error) => ($("status").textContent = `The plot could not be drawn: ${error.message}`))
    .then(() => (plot.ariaBusy = String(ticket !== latest)));
  return queue;
}

async function start() {
  document.head.append(element("script", {}, await inflate($("library").textContent).text()));
  await Plotly.newPlot(plot, [], { width: 10, height: 10 }, PLOT_OPTIONS);

  for (const [id, choices] of [["level", data.levels], ["axes", data.axes], ["colour", data.atlas.columns]]) {
    $(id).append(...choices.map(({ name }, n) => new Option(name, n)));
  }
  if (state.axes > 0) Object.assign($("axes").options[0], { disabled: true, text: "3D (needs WebGL)" });
  $("level").parentElement.hidden = data.levels.length === 1;
  $("save-projected").hidden = !data.projected.samples.length;

  $("controls").onsubmit = (event) => event.preventDefault();
  $("controls").oninput = ({ target: { id, value } }) => update({ [id]: typeof state[id] === "number" ? Number(value) : value });
  $("show-all").onclick = () => update({ hidden: [] });
  $("more").onclick = () => update({ rowLimit: state.rowLimit + ROWS_AT_A_TIME });
  $("table-body").onkeydown = moveInTable;
  addEventListener("keydown", ({ key }) => key === "Escape" && update({ chosen: null }));
  watchPointer();
  watchDownloads();

  await update();
  new ResizeObserver(() => {
    const { clientWidth, clientHeight } = $("frame");
    if (clientWidth !== plot.layout.width || clientHeight !== plot.layout.height) update();
  }).observe($("frame"));
}

start();
