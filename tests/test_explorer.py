"""The explorer as its reader meets it: controls are clicked in a headless browser, with the network off."""

import io
import json
import shutil
import xml.etree.ElementTree as ET
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from explorer_readers import ChromiumReader, FirefoxReader
from explorer_walk import Walk
from marionette_driver.marionette import Marionette
from PIL import Image
from playwright.sync_api import sync_playwright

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
NO_WEBGL = """const context = HTMLCanvasElement.prototype.getContext;
    HTMLCanvasElement.prototype.getContext = function (kind) {
        return kind === "2d" ? context.call(this, kind) : null;
    }"""
MARKUP = "</script><b>x</b><!--"
FORMULA = '=SUM(1,"2")'
NOTES = [MARKUP, FORMULA, "%{x} &amp; $title", "γδ", None]
GENE = "=<i>gene</i>"
CD_GENES = ["CD33", "CD34", "CD36", "CD37", "CD38", "CD300A", "ABCD3", "CD3E", "CD3D"]
FIRST = "@<u>first</u>"


@pytest.fixture(scope="module")
def world():
    return simulate.expression(400, 10, samples_per_dataset=10)


@pytest.fixture(scope="module")
def gene_names(world):
    return dict(zip(world.expression.index[::-1], [GENE, *CD_GENES], strict=False))


@pytest.fixture(scope="module")
def atlas(world, gene_names):
    renamed = {world.expression.columns[0]: FIRST}
    samples = world.samples.rename(index=renamed)
    samples["donor"] = ["CD4", *(f"donor number {n}" for n in range(1, len(samples)))]
    samples[MARKUP] = np.resize(np.array(NOTES, object), len(samples))
    samples["age"] = [np.nan, *np.linspace(-1, 80, len(samples) - 1)]
    expression = world.expression.rename(index=gene_names, columns=renamed)
    return rna.Atlas.build(expression, samples, label_keys=[]).recurse(by="arm", min_samples=10)


@pytest.fixture(scope="module")
def query(world, gene_names):
    blood = world.new_dataset(8)[0].set_axis([f"CD4 pool {n}" for n in range(5, 13)], axis=1)
    return blood.join(simulate.foreign_samples(world, 2), how="inner").rename(index=gene_names)


@pytest.fixture(scope="module")
def calls(atlas, query):
    calls = atlas.annotate(query, by="lineage")
    assert 0 < (calls["label"] == "unknown").sum() < len(calls)
    return calls


@pytest.fixture(scope="module")
def places(atlas, query):
    """The projected samples' coordinates at each level."""
    paths = atlas.route(query)["path"]
    return {path: level.project(query)[paths.str.startswith(path)] for path, level in atlas.walk()}


@pytest.fixture(scope="module")
def address(atlas, query, tmp_path_factory):
    atlas.export_html(path := tmp_path_factory.mktemp("explorer") / "atlas.html", query, by="lineage", title=MARKUP)
    return path.as_uri()


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the explorer's browser tests need chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


def watched(browser, width, height, **options):
    """A new tab, whose `troubles` are its errors and its requests to any network."""
    tab = browser.new_page(offline=True, viewport={"width": width, "height": height}, **options)
    tab.troubles = []
    tab.on("pageerror", lambda error: tab.troubles.append(error))
    tab.on("request", lambda sent: sent.url.startswith(("file:", "blob:", "data:")) or tab.troubles.append(sent))
    return tab


@pytest.fixture(scope="module")
def opened(chromium, address):
    """One tab for most tests, since opening in 3D takes seconds without a graphics card. It has mouse and touch."""
    reader = ChromiumReader(watched(chromium, 1100, 640, has_touch=True))
    reader.page.goto(address)
    reader.wait()
    reader.first_state, reader.first_traces = reader.run("() => state"), reader.traces("group")
    return reader


def afresh(reader, width, height):
    reader.run("first => update({ ...first, axes: 1 })", reader.first_state)
    reader.page.set_viewport_size({"width": width, "height": height})
    reader.page.wait_for_function("plot.layout.width === $('frame').clientWidth")
    reader.wait()
    yield reader
    assert not reader.page.troubles
    assert "could not" not in reader.text("#status")


@pytest.fixture
def reader(opened):
    yield from afresh(opened, 1100, 640)


@pytest.fixture
def phone(opened):
    yield from afresh(opened, 375, 667)


def positions(trace):
    return np.column_stack([trace[axis] for axis in "xyz" if axis in trace])


def boxes(reader, selector):
    return reader.run(
        "s => [...document.querySelectorAll(s)].map(node => node.getBoundingClientRect().toJSON())", selector
    )


def overlaps(rectangles):
    def meet(a, b):
        return a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]

    return sum(meet(a, b) for a, b in combinations(rectangles, 2))


def pixels(reader, colour):
    """The places in the window, (n, 2), at which the plot has this colour."""
    (plot,) = boxes(reader, "#frame")
    picture = np.asarray(Image.open(io.BytesIO(reader.page.screenshot())).convert("RGB"), int)
    places = np.argwhere(np.abs(picture - list(bytes.fromhex(colour[1:]))).max(axis=2) < 12)[:, ::-1]
    return places[(places[:, 0] < plot["right"]) & (places[:, 1] > plot["top"]) & (places[:, 1] < plot["bottom"])]


def spotlight(reader, name):
    """Fades all but one sample, and returns the pixels that it covers, as seen in a screenshot."""
    reader.choose(find=f'"{name}"')
    colour = reader.run("() => plot.data.find(trace => trace.opacity === 1).marker.color[0]")
    reader.click("#close")
    return pixels(reader, colour)


# Legend, counts and plot


def test_random_clicks_in_a_wide_window(reader, atlas, places, calls):
    Walk(reader, atlas, places, calls, "lineage", seed=0).take(30)


def test_random_clicks_on_a_phone(phone, atlas, places, calls):
    Walk(phone, atlas, places, calls, "lineage", seed=1).take(15)


def test_random_clicks_in_firefox(address, atlas, places, calls, tmp_path):
    if not (program := shutil.which("firefox-esr")):
        pytest.skip("this test needs firefox-esr on PATH")
    client = Marionette(bin=program, headless=True, port=0, workspace=str(tmp_path), gecko_log=str(tmp_path / "log"))
    try:
        client.start_session()
        client.navigate(address)
        reader = FirefoxReader(client)
        reader.wait()
        Walk(reader, atlas, places, calls, "lineage", seed=3).take(15)
    finally:
        client.cleanup()


def test_a_notebook_s_frame_works_without_webgl_or_a_query_and_gathers_very_many_labels(chromium, tmp_path):
    ranks = pd.DataFrame(np.random.default_rng(0).random((3, 320)))
    samples = pd.DataFrame({"donor": [f"d{min(n, 300)}" for n in ranks]})
    page = explorer.page([explorer.Level("all", ranks.T, ranks.index)], samples, ranks, by="donor")
    (notebook := tmp_path / "notebook.html").write_text(page._repr_html_(), "utf-8-sig")
    tab = watched(chromium, 900, 720)
    tab.add_init_script(NO_WEBGL)
    tab.goto(notebook.as_uri())
    reader = ChromiumReader(tab, tab.query_selector("iframe").content_frame())
    reader.wait()
    assert len(entries := reader.texts(".entry")) == 200 and entries[-2:] == ["d300 (20)", "(102 other labels) (102)"]
    assert len(boxes(reader, ".scatterlayer .point")) == 320
    reader.click("#more")
    assert reader.texts("td:nth-child(2)") == list(samples["donor"])
    reader.click(".entry", 198, times=2)
    assert len(boxes(reader, ".scatterlayer .point")) == 20
    assert reader.table("coordinates").shape == (320, 3)
    assert Image.open(reader.download("plot").path()).size == (1200, 800)
    assert reader.frame.locator("#save-projected").is_hidden() and not tab.troubles


def test_opens_in_3d_with_the_colours_of_the_plots(reader, atlas):
    (trace,) = reader.first_traces
    np.testing.assert_allclose(positions(trace), atlas.coordinates.iloc[:, :3], atol=1e-5)
    assert trace["marker"]["color"] == atlas.samples["lineage"].map(colours(atlas.samples["lineage"])).tolist()


def test_axes_and_scales_are_named(reader):
    reader.choose(axes="2D: PC2, PC3", colour="age")
    assert [reader.text(title) for title in (".xtitle", ".ytitle", ".cbtitle")] == ["PC2", "PC3", "age"]


def test_hiding_everything_says_so_and_one_click_undoes_it(reader, atlas, query):
    reader.click("#legend input", 0)
    reader.click("#legend input", 1)
    assert reader.text("#hidden-text") == "Hidden: all atlas samples; all projected samples."
    assert reader.text(".annotation-text") == "No sample is shown."
    reader.click("#show-all")
    assert len(boxes(reader, ".scatterlayer .point")) == len(atlas.samples) + query.shape[1]


def test_no_label_overprints_another_in_the_box_view(phone, atlas):
    phone.choose(colour="donor", gene="CD3E", view="Gene by group")
    labels = boxes(phone, ".ytick text")
    assert len(labels) == len(boxes(phone, "path.box")) == len(atlas.samples)
    assert not overlaps(labels) and min(label["left"] for label in labels) >= 0


def test_on_a_phone_each_panel_has_the_whole_width(phone):
    phone.choose(colour="age", gene="CD3E")
    upper, lower = boxes(phone, ".nsewdrag")
    assert upper["bottom"] < lower["top"]
    assert min(upper["width"], lower["width"]) > 300 and min(upper["height"], lower["height"]) > 200
    assert len(numbers := boxes(phone, ".cbaxis text")) == 6 and not overlaps(numbers)


# Pointing, and the camera


def test_in_3d_a_click_chooses_the_sample_and_projected_ones_are_no_smaller(reader, query):
    reader.choose(axes="3D")
    widths = {}
    for name in (FIRST, query.columns[0]):
        covered = spotlight(reader, name)
        widths[name] = np.ptp(covered[:, 0])
        reader.page.mouse.click(*covered.mean(axis=0))
        reader.wait()
        assert reader.text("#sample h2") == name
    assert widths[query.columns[0]] >= widths[FIRST] > 5


@pytest.mark.parametrize("axes", ["3D", "2D: PC1, PC3"])
def test_a_tap_opens_the_panel_and_leaves_no_tooltip(phone, query, axes):
    phone.choose(axes=axes)
    phone.run("() => $('frame').scrollIntoView()")
    phone.page.touchscreen.tap(*spotlight(phone, query.columns[0]).mean(axis=0))
    phone.wait()
    assert phone.text("#sample h2") == query.columns[0]
    assert 0 < boxes(phone, "#sample h2")[0]["bottom"] < 667
    assert phone.page.locator("#tooltip").is_hidden()


def test_the_camera_on_screen_turns_both_panels_outlasts_a_redraw_and_is_saved(reader):
    def eyes():
        return reader.run("() => ['scene', 'scene2'].map(name => Object.values(sceneOf(name).getCamera().eye))")

    reader.choose(gene="CD3E", axes="3D")
    before, mouse = eyes()[0], reader.page.mouse
    mouse.move(200, 400)
    mouse.down()
    mouse.move(230, 400, steps=2)
    mouse.up()
    mouse.wheel(0, 100)
    reader.page.wait_for_function("n => Math.hypot(...Object.values(plot.layout.scene2.camera.eye)) > n", arg=2.2)
    turned, other = eyes()
    assert other == pytest.approx(turned) and turned[0] / turned[1] != pytest.approx(before[0] / before[1])
    saved = reader.run("""async () => {
        const download = Plotly.downloadImage;
        const picture = await new Promise((resolve) => { Plotly.downloadImage = resolve; $("save-plot").click() });
        Plotly.downloadImage = download;
        return Object.values(picture.layout.scene.camera.eye);
    }""")
    assert saved == pytest.approx(turned)
    reader.choose(colour="platform")
    np.testing.assert_allclose(eyes(), [turned, turned])
    reader.click("#zoom-reset")
    np.testing.assert_allclose(eyes(), [before, before])


def test_a_2d_view_outlasts_a_redraw_until_it_is_reset(reader):
    def span():
        return reader.run("() => plot.layout.xaxis.range")

    whole, mouse = span(), reader.page.mouse
    reader.click("#zoom-in")
    zoomed = span()
    mouse.move(200, 400)
    mouse.down()
    mouse.move(300, 400, steps=2)
    mouse.up()
    reader.page.wait_for_function("x => state.ranges[0][0] < x", arg=zoomed[0])
    moved = span()
    reader.choose(colour="platform")
    assert span() == moved and np.ptp(moved) < np.ptp(whole)
    reader.click("#zoom-reset")
    assert span() == whole


# The table and the panel


def test_the_table_sorts_and_shows_each_sample_by_keyboard_alone(reader, atlas, query, calls):
    assert reader.texts("td:first-child") == list(calls.index)
    reader.page.focus("th button")
    reader.press("Tab", "Tab", "Enter", "Enter")
    ranked = calls.loc[reader.texts("td:first-child")]
    assert ranked["confidence"].is_monotonic_decreasing
    assert reader.texts("td:nth-child(2)") == list(ranked["label"] + ranked["reason"])
    assert reader.texts("td:nth-child(3)") == [f"{value:.2f}" for value in ranked["confidence"]]

    reader.press("Tab", "ArrowDown")
    call = ranked.iloc[1]
    assert reader.text("#sample h2") == call.name
    assert reader.texts("#sample p")[0] == f"{call['label']}, with confidence {call['confidence']:.2f}"
    *genes, first, second, third = reader.texts("#sample .link")
    nearest = atlas.samples.loc[call[["nearest_1", "nearest_2", "nearest_3"]], "lineage"]
    assert [first, second, third] == [f"{name} ({label})" for name, label in nearest.items()]
    evidence = atlas.explain(query[[call.name]], "lineage").set_index("gene").loc[genes]
    assert len(genes) > 2 and (evidence["contribution"] > 0).all() and (evidence["rank"] > evidence["atlas_rank"]).all()
    reader.press("Tab", "Tab", "Enter")
    assert reader.text(".cbtitle") == f"{genes[0]} rank"


def test_an_unknown_sample_says_why_and_what_it_came_closest_to(reader, calls):
    call = calls[calls["label"] == "unknown"].iloc[0]
    reader.choose(find=call.name)
    assert call["detail"] and reader.texts("#sample p") == ["unknown", call["detail"]]
    assert dict(zip(reader.texts("dt"), reader.texts("dd"), strict=True))["Closest label"] == call["closest"]


# Searching


def test_an_exact_match_comes_first_and_hides_no_other(reader, atlas, query):
    reader.choose(find="cd4")
    subtypes = atlas.samples.index[atlas.samples["subtype"].str.contains("CD4")]
    found = reader.run("() => onShow.found.map(point => point.name)")
    assert found[0] == FIRST and set(found) == {FIRST, *subtypes, *query.columns[:8]}
    reader.choose(find='"cd4"')
    assert reader.text("#list-title") == "Found 1 sample" and reader.text("#sample h2") == FIRST


def test_a_short_text_must_start_a_word(reader):
    assert reader.run("""() => search(["unknown", "CD56 NK", "NKT", "nk", "(NK"], "NK").map(m => m.text)""") == [
        *("nk", "NKT", "(NK", "CD56 NK")
    ]


def test_an_absent_gene_gets_suggestions_that_keep_its_number_whole(reader):
    reader.choose(gene="CD3")
    assert "No gene is called" in reader.text("#status") and not reader.traces("gene")
    assert reader.texts("#gene-hints option") == ["CD3D", "CD3E", *CD_GENES[:7]]
    reader.click("#status .link", 1)
    assert reader.text(".cbtitle") == "CD3E rank"


def test_a_gene_is_found_in_any_case_even_if_the_filter_dropped_it(reader, atlas):
    dropped = atlas.ranks.index.difference(atlas.genes)[-1]
    reader.choose(gene=f" {dropped.lower()}")
    np.testing.assert_allclose(reader.traces("gene")[0]["marker"]["color"], atlas.ranks.loc[dropped], atol=5.01e-4)
    assert "not one of this map's genes" in reader.text("#status")


# Users' text, and downloads


def test_text_stays_text_in_the_page_and_tooltip(reader):
    reader.choose(colour=MARKUP)
    place = spotlight(reader, FIRST).mean(axis=0)
    reader.page.mouse.move(*place)
    assert reader.texts("#tooltip > *")[:2] == [FIRST, f"{MARKUP}: {MARKUP}"]
    reader.choose(gene=GENE, find=FIRST)
    assert reader.page.locator("#tooltip").is_hidden()
    assert reader.page.title() == reader.text("h1") == MARKUP
    assert set(reader.texts(".entry .name")) >= {*NOTES[:-1], "(missing)"}
    assert reader.text(".cbtitle") == f"{GENE} rank"
    assert reader.text("#sample h2") == FIRST and MARKUP in reader.texts("dt") and MARKUP in reader.texts("dd")
    reader.choose(view="Gene by group")
    assert {text.strip() for text in reader.texts(".ytick")} >= {*NOTES[:-1]}
    assert not reader.texts("b, u, i")


def test_text_stays_text_in_downloaded_tables(reader, atlas):
    samples, ranks = reader.table("samples"), reader.table("ranks")
    assert list(samples.columns) == list(atlas.samples.columns)
    assert samples[MARKUP][:5].fillna("").tolist() == [MARKUP, f"'{FORMULA}", *NOTES[2:4], ""]
    np.testing.assert_allclose(samples["age"], atlas.samples["age"])
    assert samples.index[0] == ranks.columns[0] == f"'{FIRST}"
    assert f"'{GENE}" in ranks.index


def test_each_level_has_its_own_tables_and_names_them(reader, atlas, places, calls):
    child, placed = atlas.children["myeloid"], places["all > myeloid"]
    reader.choose(level="all > myeloid")
    assert reader.download("genes").suggested_filename == "script-b-x-b_all-myeloid_genes.csv"
    np.testing.assert_allclose(reader.table("coordinates"), child.coordinates, atol=1e-5)
    np.testing.assert_allclose(reader.table("ranks"), child.ranks, atol=5.01e-4)
    assert [gene.lstrip("'") for gene in reader.table("genes").index] == list(child.genes)
    projected = reader.table("projected")
    assert 0 < len(placed) < len(calls)
    np.testing.assert_allclose(projected[placed.columns], placed, atol=1e-5)
    assert list(projected["label"]) == list(calls.loc[placed.index, "label"])


def picture(reader, width, height, **controls):
    reader.type("#width", str(width))
    reader.type("#height", str(height))
    reader.choose(**controls)
    return reader.download("plot")


def test_a_picture_has_the_chosen_size_and_names_its_level(reader):
    saved = picture(reader, 640, 410, level="all > myeloid", colour=MARKUP, format="SVG")
    assert "_all-myeloid_" in saved.suggested_filename
    drawing = ET.parse(saved.path()).getroot()
    assert (drawing.get("width"), drawing.get("height")) == ("640", "410")
    assert f"{MARKUP} · level: all > myeloid" in "".join(drawing.itertext())
    assert f"{FORMULA} (" in "".join(drawing.itertext())
    image = Image.open(picture(reader, 640, 410, axes="3D", format="PNG").path()).convert("RGB")
    assert image.size == (640, 410)
    assert (np.ptp(np.asarray(image)[:, :300], axis=2) > 80).sum() > 100  # coloured points, left of the legend


def test_a_picture_holds_the_whole_of_a_long_legend(reader, chromium, atlas):
    saved = picture(reader, 500, 400, colour="donor", format="SVG")
    reader.page.wait_for_selector("#status:has-text('enlarged')")
    viewer = ChromiumReader(chromium.new_page())
    viewer.page.set_content(saved.path().read_text("utf-8"))
    assert {f"● {donor} (1)" for donor in atlas.samples["donor"]} <= set(viewer.texts(".annotation-text .line"))
    (frame,), columns = boxes(viewer, "body > svg"), boxes(viewer, ".annotation-text")
    assert not overlaps(columns)
    assert all(column["right"] <= frame["right"] and column["bottom"] <= frame["bottom"] for column in columns)


# Making the page


def test_the_paper_s_size_stays_under_25_mb_even_for_noise():
    ranks = pd.DataFrame(np.random.default_rng(0).random((13_661, 850), np.float32))
    level = explorer.Level("all", ranks.T.iloc[:, :3], ranks.index)
    samples = pd.DataFrame({"group": ranks.columns % 10})
    assert len(explorer.page([level], samples, ranks, by="group").html.encode()) < 25e6


def packed_labels(page):
    """The projected samples' labels and the first colouring, as the page holds them."""
    content = json.loads(page.html.split('type="application/json">')[1].split("</script>")[0])
    columns = content["projected"]["columns"][0], content["atlas"]["columns"][content["by"]]
    return [dict(zip(column["labels"], column["colours"], strict=True)) for column in columns]


def test_a_broader_label_has_a_colour_of_its_own_and_discloses_no_column_that_was_left_out(world, query, gene_names):
    halves = (
        world.samples["lineage"].factorize()[0] * 2 + np.arange(len(world.samples)) // 3 % 2
    )  # none can tell them apart
    samples = world.samples[["platform", "dataset", "lineage"]].assign(half=[f"half {n}" for n in halves])
    atlas = rna.Atlas.build(world.expression.rename(index=gene_names), samples, label_keys=[])
    called, own = packed_labels(atlas.explore(query, by="half"))
    broad = called.keys() & set(samples["lineage"])
    assert broad and not {called[label] for label in broad} & set(own.values())
    assert all(called[label] == own[label] for label in called.keys() & own.keys())
    assert packed_labels(atlas.explore(query, columns=["half"]))[0].keys() <= {*own, "unknown"}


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
