"""Build the documentation site into _docs/, and check its links: `python docs/build_site.py`.

`nbdev-docs` replaces exported cells by their signatures, but here that code is the lesson. So we run nbdev's
notebook processor ourselves, on a temporary copy of the repository, and hand the copy to Quarto. No notebook is run.
"""

import inspect
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cached_property
from html import unescape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlsplit

import yaml
from fastcore.nbio import mk_cell, read_nb, write_nb
from nbdev.frontmatter import FrontmatterProc
from nbdev.process import NBProcessor

import atlas_notebooks
from atlas_notebooks import atac, datasets, rna, simulate
from atlas_notebooks.rna.labels.annotation import Annotator

ROOT = Path(__file__).resolve().parents[1]
SITE = ROOT / "_docs"
MODULES = {"atac": atac, "atac.pl": atac.pl, "rna": rna, "rna.pl": rna.pl, "datasets": datasets, "simulate": simulate}


def prepare_notebook(path: Path) -> None:
    """Turn the opening lines into the page's title, and nbdev's directives into Quarto's."""
    notebook = read_nb(path)
    first, *others = notebook.cells
    title, description, introduction = (first.source + "\n\n").split("\n\n", 2)
    if path.name[0].isdigit() and path.parent.name != "studies":
        title = title.replace("# ", f"# {path.name[:2]} · ", 1)
    for cell in others:
        cell.source = re.sub(r"^#\| export$", "#| classes: exported", cell.source, flags=re.M)
    # nbdev discards the whole cell that holds the title, so the introduction needs one of its own.
    notebook["cells"] = [mk_cell(text, "markdown") for text in (f"{title}\n\n{description}", introduction)]
    notebook["cells"] += [cell for cell in others if not cell.source.startswith("#| default_exp")]
    NBProcessor(nb=notebook, procs=[FrontmatterProc], rm_directives=False).process()
    write_nb(notebook, path)


def prepare_page(path: Path) -> None:
    """Turn a Markdown file's first heading into the page's title."""
    heading, _, body = path.read_text("utf-8").partition("\n")
    path.write_text(f"---\n{yaml.safe_dump({'title': heading.removeprefix('# ')})}---\n{body}", "utf-8")


def expanded(entry: Any, root: Path) -> list[Any]:
    """A sidebar entry with its patterns replaced by files. Quarto would nest them under their folders' names."""
    if isinstance(entry, str):
        return sorted(path.relative_to(root).as_posix() for path in root.glob(entry))
    return [entry | {"contents": [found for item in entry["contents"] for found in expanded(item, root)]}]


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
            if not key.startswith("_") and (
                inspect.isroutine(member) or isinstance(member, property | cached_property)
            ):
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


def broken_links(site: Path) -> Iterator[str]:
    """Links within the site whose file or anchor does not exist."""
    pages = {page: page.read_text("utf-8") for page in site.rglob("*.html")}
    for page, html in pages.items():
        for link in set(re.findall(r'<(?:a|img|link|script)\b[^>]*? (?:href|src)="([^"]*)"', html)):
            url = urlsplit(unescape(link))
            if url.scheme or url.netloc:
                continue
            target = (page.parent / unquote(url.path)).resolve() if url.path else page
            if target.is_dir():
                target /= "index.html"
            if not target.is_file() or (url.fragment and f'id="{unquote(url.fragment)}"' not in pages.get(target, "")):
                yield f"{page.relative_to(site)}: {link}"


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
        config = yaml.safe_load((copy / "nbs/_quarto.yml").read_text("utf-8"))
        config["website"]["sidebar"] = expanded(config["website"]["sidebar"], copy)[0]
        (copy / "nbs/_quarto.yml").unlink()
        (copy / "_quarto.yml").write_text(yaml.safe_dump(config), "utf-8")
        subprocess.run([quarto, "render", copy], check=True)
        if SITE.exists():
            shutil.rmtree(SITE)
        shutil.move(copy / "_docs", SITE)
    if broken := sorted(broken_links(SITE)):
        sys.exit("\n".join(["Broken links:", *broken]))
    print(f"Open {SITE / 'index.html'}")


if __name__ == "__main__":
    main()
