// What Python packed into the page: two layers of samples (the atlas's and the projected ones), the levels and the ranks.
const data = JSON.parse($("data").textContent);
const hasWebGL = Boolean(document.createElement("canvas").getContext("webgl"));

const columnOf = (layer, name) => data[layer].columns.find((column) => column.name === name);
const calledLabels = columnOf("projected", "label"); // absent if the query was placed but not labelled
const reasons = columnOf("projected", "reason"); // for doubt about a label, each in a word or two

// The label or number of a layer's sample `i`, or null if it has none.
function valueOf(column, i) {
  const value = column?.values[i] ?? null;
  if (!column?.labels) return value;
  return value === column.missing ? null : column.labels[value];
}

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
  const n = data.atlas.samples.length;
  return Array.from({ length: ranks.length / n }, (_, row) => ranks.subarray(row * n, (row + 1) * n));
}

// The gene that was typed, if there is one, and the names that resemble it.
async function lookUpGene(typed) {
  const matches = search(data.genes, typed);
  const hints = matches.slice(0, 20).map((match) => match.text);
  if (matches[0]?.grade !== 0) return { gene: null, hints };
  const row = data.genes.indexOf(data.genes.includes(typed.trim()) ? typed.trim() : hints[0]);
  const block = await rankBlock(Math.floor(row / data.blockSize));
  return { gene: { name: data.genes[row], row, ranks: block[row % data.blockSize] }, hints };
}
