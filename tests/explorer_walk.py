"""Random use of the explorer, beside a model in pandas of what the page should then show."""

import re

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

SNAPSHOT = """() => ({
    legend: [...$("legend").children].flatMap((part) => [...part.querySelectorAll(".entry")].map((entry) => ({
        layer: part.querySelector("h2").textContent.startsWith("Projected") ? "projected" : "atlas",
        text: entry.textContent,
        on: entry.ariaPressed === "true",
        colour: getComputedStyle(entry.firstChild).backgroundColor,
        symbol: entry.firstChild.classList[1],
    }))),
    traces: plot.data.filter((trace) => trace.customdata),
    marks: plot.querySelectorAll(".scatterlayer .point").length,
    summary: $("summary").textContent,
    hidden: $("show-all").hidden ? "" : $("hidden-text").textContent,
    listTitle: $("list-title").textContent,
    rows: [...$("table-body").rows].map((row) => row.cells[0].childNodes[1].data),
    chosen: $("sample").querySelector("h2")?.textContent ?? null,
    status: $("status").textContent,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
})"""


def _hex(colour):
    return to_hex([int(part) / 255 for part in re.findall(r"\d+", colour)]) if "rgb" in colour else to_hex(colour)


class Walk:
    """`places` gives the projected samples' coordinates at each level, and `calls` their labels of column `by`."""

    def __init__(self, reader, atlas, places, calls, by, seed):
        self.reader, self.atlas, self.places, self.calls, self.by = reader, atlas, places, calls, by
        self.levels, self.rng = dict(atlas.walk()), np.random.default_rng(seed)
        self.controls = {"level": "all", "colour": by, "axes": "2D: PC1, PC2", "gene": "", "find": ""}
        self.view, self.hidden, self.steps = "Groups, gene", set(), []
        self.options = {
            "level": list(self.levels),
            "colour": [by, "platform", "dataset", "age", atlas.samples.columns[-2]],
            "axes": reader.texts("#axes option:enabled"),
            "gene": ["", *atlas.genes[:3]],
            "find": ["", "", "cell", "unknown", atlas.samples["dataset"].iloc[-1], "no such thing"],
        }
        reader.choose(**self.controls)

    def take(self, n_steps):
        moves = [
            self.toggle,
            self.isolate,
            self.toggle_layer,
            self.show_all,
            self.set_control,
            self.set_view,
            self.pick,
        ]
        for move in self.rng.choice(moves, n_steps, p=[0.24, 0.14, 0.05, 0.05, 0.32, 0.13, 0.07]):
            self.steps.append((move.__name__, move()))
            try:
                self.check()
            except AssertionError as error:
                error.add_note(f"After: {self.steps}")
                raise

    # The model

    @property
    def is_box(self):
        return bool(self.controls["gene"]) and self.view == "Gene by group"

    def points(self):
        """A row for each sample at this level: its layer and group, its place, and whether it is listed and shown."""
        level, colour = self.levels[self.controls["level"]], self.controls["colour"]
        samples, projected = self.atlas.samples.loc[level.coordinates.index], self.places[self.controls["level"]]
        groups = samples[colour].astype(object)
        groups = (groups.mask(groups.notna(), "with a value") if colour == "age" else groups).fillna("(missing)")
        labels = samples.drop(columns="age").astype(object).fillna("").astype(str).agg("\n".join, axis=1)
        called = self.calls.loc[projected.index, "label"].astype(str)
        doubts = self.calls.loc[projected.index, "reason"]
        own = level.coordinates.assign(layer="atlas", group=groups, labels=labels)
        points = pd.concat([own, projected.assign(layer="projected", group=called, labels=called + "\n" + doubts)])
        points["key"] = list(zip(points["layer"], points["group"], strict=True))
        off_axis = (points["layer"] == "projected") | ((colour == "age") & (points["group"] == "(missing)"))
        points["listed"] = ~(off_axis & self.is_box)
        points["shown"] = points["listed"] & ~points["key"].isin(self.hidden)
        wanted = self.controls["find"].lower()
        return points.assign(found=[wanted in f"{name}\n{text}".lower() for name, text in points["labels"].items()])

    def entries(self):
        return [(entry["layer"], entry["text"].rsplit(" (", 1)[0]) for entry in self.reader.run(SNAPSHOT)["legend"]]

    # The moves

    def toggle(self):
        n = int(self.rng.integers(len(entries := self.entries())))
        self.reader.click(".entry", n)
        self.hidden ^= {entries[n]}
        return entries[n]

    def isolate(self):
        n = int(self.rng.integers(len(entries := self.entries())))
        self.reader.click(*((".entry", n, 2) if self.rng.random() < 0.5 else (".only", n)))
        namesakes = {key for key in entries if key[1] == entries[n][1] and self.controls["colour"] == self.by}
        others = set(entries) - namesakes - {entries[n]}
        self.hidden = set() if self.hidden & set(entries) == others else others
        return entries[n]

    def toggle_layer(self):
        entries = self.entries()
        n = int(self.rng.integers(len(layers := sorted({layer for layer, _ in entries}))))
        self.reader.click("#legend input", n)
        keys = {key for key in entries if key[0] == layers[n]}
        self.hidden = self.hidden - keys if self.hidden & keys else self.hidden | keys
        return layers[n]

    def show_all(self):
        if self.hidden & set(self.entries()):
            self.reader.click("#show-all")
            self.hidden = set()

    def set_control(self):
        control = str(self.rng.choice([name for name in self.options if name != "axes" or not self.is_box]))
        value = str(self.rng.choice([value for value in self.options[control] if value != self.controls[control]]))
        self.reader.choose(**{control: value})
        self.controls[control] = value
        if control in ("level", "colour"):
            self.hidden = {key for key in self.hidden if key[0] == "projected"}
        return control, value

    def set_view(self):
        self.controls["gene"] = self.controls["gene"] or self.options["gene"][1]
        self.view = str(self.rng.choice(self.reader.texts("#view option")))
        self.reader.choose(gene=self.controls["gene"], view=self.view)
        return self.view

    def pick(self):
        if rows := self.reader.run(SNAPSHOT)["rows"]:
            n = int(self.rng.integers(len(rows)))
            self.reader.click("td:first-child", n)
            assert self.reader.run(SNAPSHOT)["chosen"] == rows[n]
            return rows[n]

    # The checks

    def check(self):
        page, points = self.reader.run(SNAPSHOT), self.points()
        assert "could not" not in page["status"]
        assert page["overflow"] == 0
        self.check_legend(page, points[points["listed"]])
        self.check_counts(page, points)
        self.check_plot(page, points[points["shown"]])

    def check_legend(self, page, listed):
        sizes = listed.groupby(["layer", "group"]).size()
        wanted = [(key[0], f"{key[1]} ({n})", key not in self.hidden) for key, n in sizes.items()]
        assert sorted((entry["layer"], entry["text"], entry["on"]) for entry in page["legend"]) == sorted(wanted)
        hidden = self.hidden & set(sizes.index)
        assert bool(page["hidden"]) == bool(hidden)
        if len(hidden) == 1:
            ((layer, name),) = hidden
            assert name in page["hidden"] or f"all {layer} samples" in page["hidden"]

    def check_counts(self, page, points):
        for (_, shown), said in zip(points.groupby("layer")["shown"], page["summary"].split(" · "), strict=False):
            assert said.startswith(f"{len(shown)} " if shown.all() else f"{shown.sum()} of {len(shown)} ")
            assert (" of " in said) != shown.all()
        listed = points[points["found"] if self.controls["find"] else points["layer"] == "projected"]
        assert sorted(page["rows"]) == sorted(listed.index)
        if self.controls["find"]:
            numbers = [len(listed), (~listed["shown"]).sum()][: 1 if listed["shown"].all() else 2]
            assert [int(n) for n in re.findall(r"\d+", page["listTitle"])] == numbers

    def check_plot(self, page, shown):
        gene = self.controls["gene"]
        panels = {"Groups, gene": ["group", "gene"], "Gene only": ["gene"]}.get(gene and self.view, ["group"])
        samples = {"atlas": self.atlas.ranks.columns, "projected": self.calls.index}
        entries = {(entry["layer"], entry["text"].rsplit(" (", 1)[0]): entry for entry in page["legend"]}
        axes = re.findall(r"PC\d", self.controls["axes"]) or ["PC1", "PC2", "PC3"]
        drawn = []
        for trace in page["traces"]:
            names = [samples[layer][int(i)] for layer, i in map(str.split, trace["customdata"])]
            own, marker = shown.reindex(names), trace["marker"]
            drawn += [(trace["name"], name) for name in names]
            assert own["key"].notna().all(), "a hidden sample is drawn"
            if self.is_box:
                ranks = trace["y" if self.controls["colour"] == "age" else "x"]
                np.testing.assert_allclose(ranks, self.atlas.ranks.loc[gene, names], atol=5.01e-4)
            else:
                np.testing.assert_allclose(np.transpose([trace[a] for a in "xyz" if a in trace]), own[axes], atol=1e-4)
            assert {entries[key]["symbol"] for key in own["key"]} == {marker["symbol"]}
            if "coloraxis" in marker:
                scores = self.atlas.ranks.loc[gene] if trace["name"] == "gene" else self.atlas.samples["age"]
                np.testing.assert_allclose(marker["color"], scores[names], atol=5.01e-4)
            elif trace["name"] == panels[0]:
                assert list(map(_hex, marker["color"])) == [_hex(entries[key]["colour"]) for key in own["key"]]
            assert set(own["found"] | ~shown["found"].any()) == {trace["opacity"] == 1}
        assert sorted(drawn) == sorted((panel, name) for panel in panels for name in shown.index)
        assert page["marks"] == (len(drawn) if self.is_box or len(axes) == 2 else 0)
