"""Build the documentation site into _docs/, and check it: `python docs/build_site.py`.

`nbdev-docs` replaces exported cells by their signatures, but here that code is the lesson. So we run nbdev's
notebook processor ourselves, on a temporary copy of the repository, and hand the copy to Quarto. No notebook is run.
"""

import ast
import html
import inspect
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlsplit

import yaml
from bs4 import BeautifulSoup
from fastcore.nbio import mk_cell, read_nb, write_nb
from nbdev.frontmatter import FrontmatterProc
from nbdev.process import NBProcessor

import atlas_notebooks
from atlas_notebooks import atac, datasets, rna, simulate
from atlas_notebooks.course import alt_texts
from atlas_notebooks.rna.labels.annotation import Annotator

ROOT = Path(__file__).resolve().parents[1]
SITE = ROOT / "_docs"
MODULES = {"atac": atac, "atac.pl": atac.pl, "rna": rna, "rna.pl": rna.pl, "datasets": datasets, "simulate": simulate}


def prepare_code(cell: Any) -> None:
    """Turn a code cell's directives into Quarto's, and its tables and figures into plain HTML."""
    texts, code = alt_texts(cell.source)
    cell.source = re.sub(r"^#\| export\b.*$", "#| classes: exported", code, flags=re.M)
    # Quarto takes any HTML output for a widget, and then makes the page wait for scripts from a CDN. It also loses
    # the alt text of figures that have other outputs between them.
    for output in cell.outputs:
        data = output.get("data", {})
        markup = data.get("text/html")
        if "image/png" in data:
            source, text = "".join(data["image/png"]).strip(), html.escape(texts.pop(0) if texts else "")
            markup = [f'<img class="img-fluid" alt="{text}" src="data:image/png;base64,{source}">']
        if markup:
            output["data"] = {"text/markdown": ["```{=html}\n", *markup, "\n```"]}


def prepare_notebook(path: Path) -> None:
    """Turn the opening lines into the page's title, and point links to solutions at their pages."""
    notebook = read_nb(path)
    first, *others = notebook.cells
    title, description, introduction = (first.source + "\n\n").split("\n\n", 2)
    if path.name[0].isdigit() and path.parent.name != "studies":
        title = title.replace("# ", f"# {path.name[:2]} · ", 1)
    for cell in others:
        if cell.cell_type == "code":
            prepare_code(cell)
        else:
            cell.source = re.sub(r"(solutions/\w+)\.py\)", r"\1.md)", cell.source)
    # nbdev discards the whole cell that holds the title, so the introduction needs one of its own.
    notebook["cells"] = [mk_cell(text, "markdown") for text in (f"{title}\n\n{description}", introduction)]
    notebook["cells"] += [cell for cell in others if not cell.source.startswith("#| default_exp")]
    NBProcessor(nb=notebook, procs=[FrontmatterProc], rm_directives=False).process()
    write_nb(notebook, path)


def prepare_page(path: Path) -> None:
    """Turn a Markdown file's first heading into the page's title, and keep the alt text of its images."""
    heading, _, body = path.read_text("utf-8").partition("\n")
    body = re.sub(r"!\[(.+?)\](\(\S+\))", lambda image: f"![]{image[2]}{{fig-alt={json.dumps(image[1])}}}", body)
    path.write_text(f"---\n{yaml.safe_dump({'title': heading.removeprefix('# ')})}---\n{body}", "utf-8")


def write_solution_page(path: Path) -> None:
    """A page for a file of solutions, which a browser would otherwise download. Search does not give it away."""
    source = path.read_text("utf-8")
    head = yaml.safe_dump({"title": ast.get_docstring(ast.parse(source)), "search": False})
    code = source.partition("\n\n")[2]
    path.with_suffix(".md").write_text(f"---\n{head}---\n\n```python\n{code}```\n", "utf-8")


def expanded(entry: Any, root: Path, listed: set[str]) -> list[Any]:
    """A sidebar entry with its patterns replaced by the files not yet `listed`, so that no page appears twice."""
    if isinstance(entry, str):
        found = sorted({path.relative_to(root).as_posix() for path in root.glob(entry)} - listed)
        listed.update(found)
        return found
    return [entry | {"contents": [found for item in entry["contents"] for found in expanded(item, root, listed)]}]


def as_markdown(docstring: str) -> str:
    """A numpydoc docstring, with its parameters as a list."""
    summary, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.M)
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        summary += f"\n\n**{heading}**\n\n"
        if heading not in ("Parameters", "Attributes"):
            summary += re.sub(r"^ +", "", body, flags=re.M)
            continue
        for entry in re.split(r"\n(?=\S)", body.strip()):
            first, _, rest = entry.partition("\n")
            names, _, kind = first.partition(" : ")
            joint = ". " if kind and rest[:5].strip().isupper() and not kind.endswith(".") else " "
            summary += f"- `{names}`: {kind}{joint}{' '.join(rest.split())}\n"
    return summary


def call(name: str, function: Any) -> str:
    """How a function is called, without annotations."""
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"])
    return f"```python\n{name}{bare}\n```"


def entries(name: str, thing: Any, level: int = 2) -> Iterator[str]:
    """The reference for a function, or for a class and its public members."""
    yield f"{'#' * level} `{name}`"
    if callable(thing) and not inspect.isclass(thing):
        yield call(name, thing)
    yield as_markdown(inspect.getdoc(thing) or "")
    if level == 2:
        lesson = re.search(r"File to edit: [./]*(\S+\.ipynb)", Path(inspect.getfile(thing)).read_text("utf-8"))
        assert lesson, f"{name} was not exported from a notebook"
        yield f"Source: [{lesson[1].removeprefix('nbs/').removesuffix('.ipynb')}](../{lesson[1]})"
    if inspect.isclass(thing):
        for key, member in inspect.getmembers(thing):
            is_code = inspect.isroutine(member) or isinstance(member, property | cached_property)
            if is_code and key in vars(thing) and not key.startswith("_"):
                yield from entries(f"{thing.__name__}.{key}", member, level + 1)


def write_reference(folder: Path) -> None:
    """One page for each public module."""
    pages = {title: {f"{title}.{key}": getattr(m, key) for key in sorted(m.__all__)} for title, m in MODULES.items()}
    pages["bridge"] = {"bridge": atlas_notebooks.bridge}
    pages["rna"]["Annotator.annotate"] = Annotator.annotate  # it lists the columns that Atlas.annotate returns
    for title, things in pages.items():
        public = {name: thing for name, thing in things.items() if inspect.isfunction(thing) or inspect.isclass(thing)}
        parts = [f"# {title}", *(part for name, thing in public.items() for part in entries(name, thing))]
        (folder / f"api-{title.replace('.', '_')}.md").write_text("\n\n".join(parts) + "\n", "utf-8")


def faults(site: Path) -> Iterator[str]:
    """Links whose file or anchor does not exist, files that a page loads from another host, and images without text."""
    pages = {page: BeautifulSoup(page.read_text("utf-8"), "html.parser") for page in site.rglob("*.html")}
    anchors = {page: {tag["id"] for tag in soup.select("[id]")} for page, soup in pages.items()}
    for page, soup in pages.items():
        name = page.relative_to(site)
        for image in soup.select("img:not([alt]), img[alt='']"):
            yield f"{name}: no alt text for {image['src'][:80]}"
        for tag in soup.select("a[href], link[href], [src]"):
            link = str(tag.get("href", tag.get("src")))
            url = urlsplit(link)
            if url.netloc and tag.name != "a":
                yield f"{name}: loads {link}"
            if url.scheme or url.netloc:
                continue
            target = (page.parent / unquote(url.path)).resolve() if url.path else page
            if target.is_dir():
                target /= "index.html"
            if not target.is_file() or (url.fragment and unquote(url.fragment) not in anchors.get(target, ())):
                yield f"{name}: broken link to {link}"
    for sheet in site.rglob("*.css"):
        for link in re.findall(r"""(?:@import|url\()\s*["']?(https?://[^"')]+)""", sheet.read_text("utf-8")):
            yield f"{sheet.relative_to(site)}: loads {link}"


def main() -> None:
    quarto = shutil.which("quarto")
    if quarto is None:
        sys.exit("The site needs Quarto on PATH: see https://quarto.org, or `conda install -c conda-forge quarto`.")
    with TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("nbs", "docs", "data", "benchmarks", "tests"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns(".*", "__pycache__", "results"))
        for path in filter(Path.is_file, ROOT.glob("[!.]*")):
            shutil.copy(path, copy)
        (copy / "README.md").rename(copy / "index.md")
        for path in copy.rglob("*.ipynb"):
            prepare_notebook(path)
        write_reference(copy / "docs")
        for path in copy.rglob("*.md"):
            prepare_page(path)
        for path in copy.glob("nbs/course/solutions/*.py"):
            write_solution_page(path)
        config = yaml.safe_load((copy / "nbs/_quarto.yml").read_text("utf-8"))
        config["website"]["sidebar"] = expanded(config["website"]["sidebar"], copy, set())[0]
        (copy / "nbs/_quarto.yml").unlink()
        (copy / "_quarto.yml").write_text(yaml.safe_dump(config), "utf-8")
        subprocess.run([quarto, "render", copy], check=True)
        if SITE.exists():
            shutil.rmtree(SITE)
        shutil.move(copy / "_docs", SITE)
    if found := sorted(set(faults(SITE))):
        sys.exit("\n".join(["The site has faults:", *found]))
    print("The site is in _docs. Its search needs a web server: run `make serve`, and open http://localhost:8000.")


if __name__ == "__main__":
    main()
