"""Time a large scatter plot beside scanpy and seaborn, and the explorer at the paper's size. All data is simulated."""

import io
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
import seaborn as sns
from anndata import AnnData
from playwright.sync_api import sync_playwright
from report import print_table, seconds

from atlas_notebooks import atac, rna, simulate

FLAGS = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]


def time_scatter(n_cells: int) -> dict[str, float]:
    """Seconds to draw `n_cells` with 40 labels and write a PNG of the same size."""
    rng = np.random.default_rng(0)
    kind = rng.integers(40, size=n_cells)
    xy = rng.normal(0, 8, (40, 2))[kind] + rng.normal(size=(n_cells, 2))
    cells = pd.DataFrame({"label": pd.Categorical(kind.astype(str))}, index=np.arange(n_cells).astype(str))
    adata = AnnData(obs=cells, obsm={"X_umap": xy})

    def render(draw: Callable[..., object]) -> None:
        figure, ax = plt.subplots(figsize=(7, 4), dpi=100)
        draw(ax=ax)
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)

    tools = {
        "atac.pl.umap": partial(atac.pl.umap, adata, "label"),
        "scanpy": partial(sc.pl.umap, adata, color="label", show=False),
        "seaborn": partial(sns.scatterplot, x=xy[:, 0], y=xy[:, 1], hue=cells["label"].array, s=1, linewidth=0),
    }
    return {name: min(seconds(partial(render, draw)) for _ in range(2)) for name, draw in tools.items()}


def time_page(path: Path, chromium: str, gene: str) -> dict[str, float]:
    """Seconds from each action until the plot has been redrawn."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_context(offline=True).new_page()

        def download_ranks() -> None:
            with page.expect_download() as started:
                page.click("#save-ranks")
            started.value.path()

        def settle(action: Callable[[], object]) -> None:
            action()
            page.wait_for_function("document.getElementById('plot').ariaBusy === 'false'")

        actions: dict[str, Callable[[], object]] = {
            "open, in 3D": lambda: page.goto(path.as_uri()),
            "colour by dataset, in 3D": lambda: page.select_option("#colour", label="dataset"),
            "add a gene's panel, in 3D": lambda: page.fill("#gene", gene),
            "switch to 2D": lambda: page.select_option("#axes", index=1),
            "find a dataset": lambda: page.fill("#find", "study03"),
            "download all ranks": download_ranks,
        }
        return {f"{name}, s": seconds(partial(settle, action)) for name, action in actions.items()}


def time_explorer() -> dict[str, float]:
    world = simulate.expression(13_661, 34, samples_per_dataset=25, unmeasured=0)
    atlas = rna.Atlas.build(world.expression, world.samples).recurse(by="arm")
    with TemporaryDirectory() as folder:
        path = Path(folder) / "atlas.html"
        figures = {"export, s": seconds(partial(atlas.export_html, path)), "file, MB": path.stat().st_size / 1e6}
        if chromium := shutil.which("chromium"):
            return figures | time_page(path, chromium, atlas.genes[-1])
        print("The page is not timed: there is no chromium on PATH.\n")
        return figures


if __name__ == "__main__":
    plt.switch_backend("Agg")
    scatters = pd.DataFrame({f"{n:,}": time_scatter(n) for n in (10_000, 100_000)}).T.rename_axis("cells")
    print_table("A scatter plot of 40 labels, to PNG, in seconds", scatters)
    print_table(
        "The explorer at 13,661 genes x 850 samples, without a GPU", pd.DataFrame({"measured": time_explorer()})
    )
