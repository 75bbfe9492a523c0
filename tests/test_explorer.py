"""The explorer as its reader meets it: controls are clicked in headless Chromium, with the network off."""

import shutil
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from atlas_notebooks import rna, simulate
from atlas_notebooks.common.plots import colours
from atlas_notebooks.rna.explorer import page as explorer

FLAGS = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-unsafe-swiftshader",  # WebGL without a graphics card
]
MARKUP = "</script><b>x</b><!--"
FORMULA = '=SUM(1,"2")'
NOTES = [MARKUP, FORMULA, "%{x} &amp; $title", "γδ", None]
GENE = "=<i>gene</i>"


@pytest.fixture(scope="module")
def world():
    return simulate.expression(400, 10, samples_per_dataset=10)


@pytest.fixture(scope="module")
def atlas(world):
    expression = world.expression
    renamed = {expression.columns[0]: "@<u>first</u>"}
    samples = world.samples.rename(index=renamed)
    samples[MARKUP] = np.resize(np.array(NOTES, object), len(samples))
    samples["age"] = [np.nan, *np.linspace(-1, 80, len(samples) - 1)]
    expression = expression.rename(index={expression.index[-1]: GENE}, columns=renamed)
    return rna.Atlas.build(expression, samples, label_keys=[]).recurse(by="arm", min_samples=10)


@pytest.fixture(scope="module")
def query(world):
    return world.new_dataset(8)[0].join(simulate.foreign_samples(world, 2), how="inner")


class Reader:
    """Someone using the page in `frame`, which is `page` itself or a frame of it."""

    def __init__(self, page, frame=None):
        self.page, self.frame = page, frame or page

    def wait(self):
        self.frame.wait_for_selector("#plot[aria-busy=false]", timeout=60_000)

    def choose(self, **controls):
        for control, value in controls.items():
            if control in ("gene", "find"):
                self.frame.fill(f"#{control}", value)
            else:
                self.frame.select_option(f"#{control}", label=value)
            self.wait()

    def traces(self, name):
        return self.frame.evaluate("name => plot.data.filter(trace => trace.name === name)", name)

    def download(self, button):
        with self.page.expect_download() as started:
            self.frame.click(f"#save-{button}")
        return started.value.path()

    def table(self, button):
        return pd.read_csv(self.download(button), index_col=0)

    def hover(self, point):
        point.hover(force=True)
        expect(self.frame.locator(".hovertext")).to_be_visible()
        return self.frame.locator(".hovertext tspan.line").all_text_contents()


@pytest.fixture(scope="module")
def context():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the explorer's browser tests need chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser.new_context(offline=True, viewport={"width": 1000, "height": 700})
        browser.close()


@pytest.fixture(scope="module")
def opened(context, atlas, query, tmp_path_factory):
    """The page, what it drew first, and every error or request since."""
    path = tmp_path_factory.mktemp("explorer") / "atlas.html"
    atlas.export_html(path, query, by="lineage", title=MARKUP)
    reader, troubles = Reader(context.new_page()), []
    reader.page.on("pageerror", troubles.append)
    reader.page.on("request", lambda sent: sent.url.startswith(("file:", "blob:", "data:")) or troubles.append(sent))
    reader.page.goto(path.as_uri())
    reader.wait()
    return reader, reader.traces("group"), troubles


@pytest.fixture
def reader(opened):
    reader, _, troubles = opened
    reader.page.evaluate("""() => {
        $("controls").reset();
        $("axes").value = 1;
        $("colour").value = data.colour;
        hiddenKeys.clear();
        return redraw();
    }""")
    yield reader
    assert not troubles
    assert "could not" not in reader.page.inner_text("#status")


def positions(trace):
    return np.column_stack([trace[axis] for axis in "xyz" if axis in trace])


def test_opens_in_3d_with_the_colours_of_the_plots(opened, atlas):
    (trace,) = opened[1]
    np.testing.assert_allclose(positions(trace), atlas.coordinates.iloc[:, :3], atol=1e-5)
    assert trace["marker"]["color"] == atlas.samples["lineage"].map(colours(atlas.samples["lineage"])).tolist()


def test_2d_shows_the_chosen_components(reader, atlas):
    reader.choose(axes="2D: PC2, PC3")
    np.testing.assert_allclose(positions(reader.traces("group")[0]), atlas.coordinates[["PC2", "PC3"]], atol=1e-5)
    assert reader.page.text_content(".ytitle") == "PC3"


def test_numbers_get_a_scale_and_missing_ones_stay_on_the_map(reader, atlas):
    reader.choose(colour="age")
    known, missing = reader.traces("group")
    np.testing.assert_allclose(known["marker"]["color"], atlas.samples["age"].dropna())
    assert len(missing["x"]) == 1
    assert reader.page.text_content(".cbtitle") == "age"


def test_a_gene_is_found_in_any_case_and_shown_beside_the_groups(reader, atlas):
    dropped = atlas.ranks.index.difference(atlas.genes)[-1]
    reader.choose(gene=f" {dropped.lower()}")
    (gene,), (group,) = reader.traces("gene"), reader.traces("group")
    np.testing.assert_allclose(gene["marker"]["color"], atlas.ranks.loc[dropped], atol=5.01e-4)
    assert (group["xaxis"], gene["xaxis"]) == ("x", "x2")
    assert "not one of this map's genes" in reader.page.inner_text("#status")
    reader.choose(view="Gene only")
    assert not reader.traces("group")
    reader.choose(view="Gene by group")
    assert reader.page.locator("path.box").count() == atlas.samples["lineage"].nunique()


def test_an_absent_gene_gets_suggestions(reader, atlas):
    reader.choose(gene=atlas.genes[0][:3])
    assert "No gene is called" in reader.page.inner_text("#status")
    assert reader.page.locator("#gene-hints option").count() == 20
    assert not reader.traces("gene")


def test_turning_one_3d_panel_turns_the_other_and_outlasts_a_redraw(reader, atlas):
    def eyes():
        return reader.page.evaluate("[plot.layout.scene, plot.layout.scene2].map(scene => scene.camera.eye.x)")

    reader.choose(gene=atlas.genes[0], axes="3D")
    before, mouse = eyes(), reader.page.mouse
    mouse.move(200, 400)
    mouse.down()
    mouse.move(300, 400, steps=2)
    mouse.up()
    reader.page.wait_for_function("x => plot.layout.scene2.camera.eye.x !== x", arg=before[1])
    reader.choose(colour="platform")
    left, right = eyes()
    assert left == pytest.approx(right) and left != pytest.approx(before[0])


def test_find_highlights_a_dataset_or_a_sample(reader, atlas):
    dataset = atlas.samples["dataset"].iloc[-1]
    for text, wanted in [(dataset.upper(), atlas.samples["dataset"] == dataset), ("<u>fir", atlas.samples.index[:1])]:
        reader.choose(find=text)
        faded, found = reader.traces("group")
        np.testing.assert_allclose(found["x"], atlas.coordinates.loc[wanted, "PC1"], atol=1e-5)
        assert faded["opacity"] < found["opacity"]
    reader.choose(find="no such thing")
    assert reader.page.inner_text("#status") == "Found 0 samples."


def test_the_legend_hides_a_group(reader, atlas):
    reader.page.locator(".legend .traces", has_text="T cell").locator(".legendtoggle").click()
    n_left = int((atlas.samples["lineage"] != "T cell").sum())
    reader.page.wait_for_function("n => plot.data[0].x.length === n", arg=n_left)


def test_each_level_has_its_own_map_tables_and_projected_samples(reader, atlas, query):
    child = atlas.children["myeloid"]
    reader.choose(level="all > myeloid")
    np.testing.assert_allclose(positions(reader.traces("group")[0]), child.coordinates.iloc[:, :2], atol=1e-5)
    np.testing.assert_allclose(reader.table("coordinates"), child.coordinates, atol=1e-5)
    np.testing.assert_allclose(reader.table("ranks"), child.ranks, atol=5.01e-4)
    assert [gene.lstrip("'") for gene in reader.table("genes").index] == list(child.genes)
    routed = query.loc[:, atlas.route(query)["path"] == "all > myeloid"]
    assert 0 < routed.shape[1] < query.shape[1]
    np.testing.assert_allclose(reader.traces("projected")[0]["x"], child.project(routed)["PC1"], atol=1e-5)


def test_projected_samples_show_label_and_confidence_and_unknown_ones_differ(reader, atlas, query):
    calls, places = atlas.annotate(query, by="lineage"), atlas.project(query)
    (known,), (unknown,) = reader.traces("projected"), reader.traces("unknown")
    np.testing.assert_allclose(unknown["x"], places.loc[calls["label"] == "unknown", "PC1"], atol=1e-5)
    assert known["marker"]["symbol"] != unknown["marker"]["symbol"]
    reader.choose(find=calls.index[0])
    name, label, confidence = reader.hover(reader.page.locator(".scatterlayer .trace").nth(2).locator(".point"))[:3]
    assert name == calls.index[0]
    assert label == f"label: {calls.loc[name, 'label']}"
    assert float(confidence.removeprefix("confidence: ")) == pytest.approx(calls.loc[name, "confidence"], abs=1e-3)
    assert reader.table("projected")["label"].tolist() == calls["label"].tolist()
    reader.page.uncheck("#projected")
    reader.wait()
    assert not reader.traces("projected")


def test_text_stays_text_in_the_page_and_hover_box(reader):
    page = reader.page
    reader.choose(colour=MARKUP, gene=GENE, find="@<u>first</u>")
    assert page.title() == page.inner_text("h1") == MARKUP
    entries = {text.rsplit(" (", 1)[0] for text in page.locator(".legendtext").all_text_contents()}
    assert entries >= {*NOTES[:-1], "(missing)"}
    assert page.text_content(".cbtitle") == f"{GENE} rank"
    lines = reader.hover(page.locator(".scatterlayer .trace").nth(1).locator(".point"))
    assert lines[:2] == ["@<u>first</u>", f"{MARKUP}: {MARKUP}"]
    assert page.locator("b, u, i").count() == 0


def test_text_stays_text_in_downloaded_tables(reader, atlas):
    samples, ranks = reader.table("samples"), reader.table("ranks")
    assert list(samples.columns) == list(atlas.samples.columns)
    assert samples[MARKUP][:5].fillna("").tolist() == [MARKUP, f"'{FORMULA}", *NOTES[2:4], ""]
    np.testing.assert_allclose(samples["age"], atlas.samples["age"])
    assert samples.index[0] == ranks.columns[0] == "'@<u>first</u>"
    assert f"'{GENE}" in ranks.index


def test_the_plot_downloads_at_the_chosen_size(reader):
    reader.page.fill("#width", "640")
    reader.page.fill("#height", "410")
    reader.choose(colour=MARKUP, format="SVG")
    drawing = ET.parse(reader.download("plot")).getroot()
    assert (drawing.get("width"), drawing.get("height")) == ("640", "410")
    assert MARKUP in "".join(drawing.itertext())
    reader.choose(axes="3D", format="PNG")
    picture = Image.open(reader.download("plot")).convert("RGB")
    assert picture.size == (640, 410)
    assert (np.ptp(np.asarray(picture)[:, :300], axis=2) > 80).sum() > 100  # coloured points, left of the legend


def test_the_notebook_display_works_in_its_sandbox_without_webgl(context, atlas):
    page = context.new_page()
    page.add_init_script("""const context = HTMLCanvasElement.prototype.getContext;
        HTMLCanvasElement.prototype.getContext = function (kind) {
            return kind === "2d" ? context.call(this, kind) : null;
        }""")
    page.set_content(atlas.explore(height=500)._repr_html_())
    reader = Reader(page, page.query_selector("iframe").content_frame())
    reader.wait()
    assert reader.frame.locator(".scatterlayer .point").count() == len(atlas.samples)
    assert reader.frame.locator("#projected").is_hidden()
    assert reader.table("coordinates").shape == atlas.coordinates.shape
    assert Image.open(reader.download("plot")).size == (1200, 800)


def test_the_paper_s_size_stays_under_25_mb_even_for_noise():
    ranks = pd.DataFrame(np.random.default_rng(0).random((13_661, 850), np.float32))
    level = explorer.Level("all", ranks.T.iloc[:, :3], ranks.index)
    samples = pd.DataFrame({"group": ranks.columns % 10})
    assert len(explorer.page([level], samples, ranks, by="group").html.encode()) < 25e6


def test_columns_and_genes_keep_the_rest_out_of_the_file(atlas):
    text = atlas.explore(columns=["lineage"], genes=atlas.genes[:2]).html
    assert f'"{atlas.genes[1]}"' in text and f'"{atlas.genes[2]}"' not in text
    assert "T cell" in text and "CD4 T cell" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "Lineage"}, "Did you mean 'lineage'"),
        ({"genes": ["nope"]}, "no gene"),
        ({"columns": []}, "at least one"),
    ],
)
def test_bad_options_are_named_and_write_nothing(atlas, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        atlas.export_html(tmp_path / "atlas.html", **options)
    assert not list(tmp_path.iterdir())


def test_a_page_too_large_for_a_browser_is_refused(atlas, monkeypatch):
    monkeypatch.setattr(explorer, "MAX_RANKS", 1000)
    with pytest.raises(ValueError, match="Pass `genes`"):
        atlas.explore()


def test_an_existing_file_is_kept_unless_overwrite_is_given(atlas, tmp_path):
    path = tmp_path / "atlas.html"
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        atlas.export_html(path)
    assert path.read_text() == "mine"
    atlas.export_html(path, overwrite=True)
    assert path.read_text("utf-8").startswith("<!doctype html>")
