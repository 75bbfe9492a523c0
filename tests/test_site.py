"""What the site and Jupyter need of every page: links that lead somewhere, and figures with alt text."""

import json
import re
import runpy
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from atlas_notebooks.course import alt_texts

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)


def cells(path, kind):
    return [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == kind]


def test_alt_texts_are_joined_and_taken_out_of_the_code():
    source = '#| fig-alt: A map: "before",\n#|   and after.\n#| fig-alt: A table.\n#| export\ndraw()'
    assert alt_texts(source) == (['A map: "before", and after.', "A table."], "#| export\ndraw()")
    assert alt_texts("draw()") == ([], "draw()")


def test_every_stored_figure_has_alt_text():
    lacking = set()
    for path in NOTEBOOKS:
        for cell in cells(path, "code"):
            n_figures = sum("image/png" in output.get("data", {}) for output in cell["outputs"])
            if n_figures and sum(map(bool, alt_texts("".join(cell["source"]))[0])) != n_figures:
                lacking.add(path.relative_to(ROOT).as_posix())
    assert not lacking, "Start the cell of each figure with a `#| fig-alt:` comment."


def test_every_relative_link_leads_to_a_file():
    texts = {path: path.read_text("utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
    texts |= {path: "\n".join("".join(cell["source"]) for cell in cells(path, "markdown")) for path in NOTEBOOKS}
    broken = [
        f"{path.relative_to(ROOT)}: {url.path}"
        for path, text in texts.items()
        for url in map(urlsplit, re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", text)))
        if not url.scheme and not (path.parent / unquote(url.path)).exists()
    ]
    assert not broken


@pytest.mark.slow
def test_the_build_writes_the_reference_and_finds_each_kind_of_fault(tmp_path):
    build = runpy.run_path(str(ROOT / "docs" / "build_site.py"))
    build["write_reference"](tmp_path)
    assert "### `Atlas.export_html`" in (tmp_path / "api-rna.md").read_text("utf-8")

    (tmp_path / "a.png").touch()
    (tmp_path / "a.css").write_text('@import"https://example.org/font.css";')
    sound = '<p id="top"><a href="#top"></a><a href="https://example.org"></a><img src="a.png" alt="A map">'
    faulty = '<a href="#end"></a><a href="b.html"></a><img src="a.png"><script src="//example.org/a.js"></script>'
    (tmp_path / "a.html").write_text(sound + faulty)
    assert set(build["faults"](tmp_path)) == {
        "a.css: loads https://example.org/font.css",
        "a.html: broken link to #end",
        "a.html: broken link to b.html",
        "a.html: no alt text for a.png",
        "a.html: loads //example.org/a.js",
    }
