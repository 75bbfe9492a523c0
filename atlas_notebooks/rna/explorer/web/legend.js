// The legend, and the line that says what it has hidden.

// Builds the children of `parent` again only if `content` has changed, so that they keep the focus and survive a double click.
function renew(parent, content, build) {
  const signature = JSON.stringify(content);
  if (parent.signature !== signature) parent.replaceChildren(...build());
  parent.signature = signature;
}

function swatch({ symbol, colour }) {
  const mark = element("span", { className: `swatch ${symbol}` });
  mark.style.backgroundColor = colour;
  return mark;
}

// The legend's parts, each with a title and groups. Where a gene colours the atlas, its groups have no colour to show.
function legendParts({ groups, column, kind }) {
  const titles = { atlas: column.name, projected: calledLabels ? `Projected, by ${data.atlas.columns[data.by].name}` : "Projected" };
  const look = (group) => (kind === "gene" && group.layer === "atlas" ? { ...group, colour: "transparent" } : group);
  return Object.entries(titles)
    .map(([layer, title]) => ({ title, groups: groups.filter((group) => group.layer === layer).map(look) }))
    .filter((part) => part.groups.length);
}

function setShown(keys, isShown) {
  const others = state.hidden.filter((key) => !keys.includes(key));
  update({ hidden: isShown ? others : [...others, ...keys] });
}

// Shows a group alone, with its namesake in the other layer. If it is alone already, shows everything.
function isolate({ key, name }) {
  const isKept = (group) => group.key === key || (onShow.choices.colour === data.by && group.name === name);
  const isAlone = onShow.groups.every((group) => isKept(group) !== state.hidden.includes(group.key));
  update({ hidden: isAlone ? [] : onShow.groups.filter((group) => !isKept(group)).map((group) => group.key) });
}

function legendEntry(group) {
  const toggle = () => setShown([group.key], state.hidden.includes(group.key));
  const size = element("span", { className: "count" }, `(${whole(group.points.length)})`);
  const text = element("span", {}, element("span", { className: "name" }, group.name), " ", size);
  const alone = () => isolate(group);
  return element("li", {},
    element("button", { className: "entry", onclick: toggle, ondblclick: alone }, swatch(group), text),
    element("button", { className: "only", onclick: alone, ariaLabel: `Show only ${group.name}` }, "only"));
}

function drawLegend(view) {
  const parts = legendParts(view);
  const content = parts.map(({ title, groups }) => [title, groups.map((group) => [group.key, group.name, group.colour, group.points.length])]);
  renew($("legend"), content, () => parts.map(({ title, groups }) => {
    const onchange = ({ target }) => setShown(groups.map((group) => group.key), target.checked);
    const heading = element("h2", {}, element("label", {}, element("input", { type: "checkbox", onchange }), title));
    return element("div", {}, heading, element("ul", {}, ...groups.map(legendEntry)));
  }));
  parts.forEach(({ groups }, n) => {
    const part = $("legend").children[n];
    const checked = groups.every((group) => group.shown);
    Object.assign(part.querySelector("input"), { checked, indeterminate: !checked && groups.some((group) => group.shown) });
    part.querySelectorAll(".entry").forEach((entry, row) => (entry.ariaPressed = groups[row].shown));
  });
}

// What is hidden, in words; empty if nothing is. Of a long list it names the shorter side.
function hiddenText({ groups }) {
  const few = (some) => {
    const names = some.slice(0, 3).map((group) => shorten(group.name, 24)).join(", ");
    return some.length > 3 ? `${names} and ${some.length - 3} more` : names;
  };
  const phrases = [["atlas", "atlas samples", ""], ["projected", "projected samples", "projected "]].flatMap(([layer, noun, prefix]) => {
    const [shown, hidden] = [true, false].map((is) => groups.filter((group) => group.layer === layer && group.shown === is));
    if (!hidden.length) return [];
    if (!shown.length) return `all ${noun}`;
    return hidden.length > 3 && shown.length < hidden.length ? `all ${noun} but ${few(shown)}` : prefix + few(hidden);
  });
  return phrases.length ? `Hidden: ${phrases.join("; ")}.` : "";
}

function drawHidden(view) {
  const text = hiddenText(view);
  $("hidden-text").textContent = text || "Click a point for details, or a group to hide it.";
  $("hidden-text").title = text; // a narrow window may cut the line short
  $("show-all").hidden = !text;
}
