"""The plots of an scATAC integration."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy import sparse

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.pl.diagnostics import _sampled_lisi
from atlas_notebooks.atac.slots import Integrated

NOT_A_FORMULA = r"_$\nonsense{$"


@pytest.fixture(scope="module")
def adata():
    cells = simulate.scatac(300, 2_000, cell_types=["A", "B", NOT_A_FORMULA])
    cells.obs["batch"] = cells.obs["batch"].cat.codes.astype(int)
    atac.integrate(cells, "batch")
    cells.obsm["X_umap"], cells.obsm["X_umap_uncorrected"] = np.random.default_rng(0).normal(size=(2, 300, 2))
    return cells


CALLS = {
    "umap": (1, lambda adata, ax: atac.pl.umap(adata, "anchor_support", ax=ax)),
    "before_after": (2, lambda adata, ax: atac.pl.before_after(adata, "cell_type", ax=ax)),
    "similarity_depth": (2, lambda adata, ax: atac.pl.similarity_depth(adata, ax=ax)),
    "eigenvectors": (1, lambda adata, ax: atac.pl.eigenvectors(adata, "cell_type", ax=ax)),
    "links": (2, lambda adata, ax: atac.pl.links(adata, ax=ax)),
    "lisi": (1, lambda adata, ax: atac.pl.lisi(adata, groupby="cell_type", ax=ax)),
    "audit": (1, lambda adata, ax: atac.pl.audit(atac.audit(adata, label_key="cell_type"), ax=ax)),
    "markers": (1, lambda adata, ax: atac.pl.markers(adata, atac.markers(adata, "cell_type"), "cell_type", ax=ax)),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_plot_draws_on_the_given_axes_labels_them_and_changes_nothing(name, adata, fingerprint):
    n_panels, call = CALLS[name]
    figure, given = plt.subplots(1, n_panels)
    before = fingerprint(adata)
    assert list(np.ravel(call(adata, given))) == list(np.ravel(given))
    figure.canvas.draw()
    assert all(ax.has_data() and ax.get_xlabel() and ax.get_ylabel() for ax in np.ravel(given))
    assert plt.get_fignums() == [figure.number] and fingerprint(adata) == before


def test_numbered_batches_are_labels_and_each_panel_has_its_own_layout(adata):
    axes = atac.pl.before_after(adata)
    assert [text.get_text() for text in axes[1].get_legend().get_texts()] == ["0", "1"]
    for ax, key in zip(axes, ["X_umap_uncorrected", "X_umap"], strict=True):
        np.testing.assert_array_equal(np.sort(ax.collections[0].get_offsets()[:, 0]), np.sort(adata.obsm[key][:, 0]))


def test_a_series_of_scores_is_matched_by_cell_name(adata):
    scores = pd.Series(adata.obsm["X_umap"][:, 0], adata.obs_names)
    (dots,) = atac.pl.umap(adata, scores[::-1]).collections
    np.testing.assert_array_equal(dots.get_array(), dots.get_offsets()[:, 0])


def test_the_drawn_lisi_is_that_of_the_scores(adata):
    drawn = _sampled_lisi(Integrated(adata), adata.obs["batch"].to_numpy(), np.arange(50), True)
    assert np.allclose(drawn, atac.lisi(adata.obsm["X_integrated"], adata.obs["batch"])[:50], atol=0.01)


def test_drawn_links_are_stored_links(adata):
    cell_at = {x: cell for cell, x in enumerate(adata.obsm["X_umap_uncorrected"][:, 0])}
    for ax, key in zip(atac.pl.links(adata, n_links=20), ["links_kept", "links_rejected"], strict=True):
        drawn = {tuple(cell_at[x] for x in segment[:, 0]) for segment in ax.collections[-1].get_segments()}
        assert len(drawn) == 20 and drawn <= set(zip(*adata.obsp[key].nonzero(), strict=True))


def test_the_marker_heat_map_leaves_out_batches_that_did_not_measure_a_peak():
    obs = pd.DataFrame({"batch": list("xxyy"), "cluster": list("abac")}, index=list("1234"))
    X = sparse.csr_array([[1, 1, 0], [1, 0, 1], [0, 1, 1], [0, 1, 1]])
    cells = ad.AnnData(X, obs=obs, var=pd.DataFrame(index=list("pqr")))
    cells.varm["measured"] = pd.DataFrame({"x": True, "y": [False, True, True]}, index=cells.var_names)
    ax = atac.pl.markers(cells, pd.DataFrame({"peak": ["p"], "group": ["a"]}))
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan).ravel(), [1, 1, np.nan])


def test_a_matrix_on_disk_gives_the_same_similarities(adata, tmp_path):
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.copy().write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    drawn = [atac.pl.similarity_depth(cells)[1].collections[0].get_offsets() for cells in (adata, backed)]
    np.testing.assert_array_equal(*drawn)


def test_what_is_missing_is_named_before_a_figure_opens(adata):
    bare = ad.AnnData(adata.X, obs=adata.obs[["batch"]], obsm={"X_umap": adata.obsm["X_umap"]})
    for call, message in [
        (lambda: atac.pl.before_after(bare), r"atac.umap\(adata, corrected=False\)"),
        (lambda: atac.pl.eigenvectors(bare), "atac.integrate"),
        (lambda: atac.pl.lisi(bare), "atac.integrate"),
        (lambda: atac.pl.umap(adata, "celltype"), "Did you mean 'cell_type'"),
        (lambda: atac.pl.links(adata, ax=[None] * 3), "2 panel"),
        (lambda: atac.pl.audit(adata.obs), "atac.audit"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not plt.get_fignums()


def test_colours_come_from_uns_as_in_scanpy(adata):
    cells = adata.copy()
    fills = dict(zip(cells.obs["cell_type"].cat.categories, ["#111111", "#222222", "#333333"], strict=True))
    cells.uns["cell_type_colors"] = np.array(list(fills.values()))
    (dots,) = atac.pl.umap(cells, color="cell_type").collections
    drawn = {x: to_hex(face) for (x, _), face in zip(dots.get_offsets(), dots.get_facecolors(), strict=True)}
    assert [drawn[x] for x in cells.obsm["X_umap"][:, 0]] == [fills[name] for name in cells.obs["cell_type"]]


def genes_at(peaks):
    return peaks[["chrom", "start", "end"]].assign(gene=[f"Gene{i}" for i in range(len(peaks))], strand="+")


def test_a_peak_or_gene_colours_the_cells_by_its_scaled_counts(adata):
    def drawn(data, color, **options):
        points = atac.pl.umap(data, color, **options).collections[-1]
        return np.asarray(points.get_array())[np.argsort(points.get_offsets()[:, 0])]

    def expected(counts, column):
        depth = counts.sum(axis=1)
        return np.log1p(counts[:, column] / depth * np.median(depth))[np.argsort(adata.obsm["X_umap"][:, 0])]

    peak, genes = int(adata.X.sum(axis=0).argmax()), genes_at(adata.var)
    np.testing.assert_allclose(drawn(adata, adata.var_names[peak]), expected(adata.X.toarray(), peak), rtol=1e-5)
    activity = atac.gene_activity(adata, genes)
    wanted = expected(activity.X.toarray(), activity.var_names.get_loc("Gene7"))
    np.testing.assert_allclose(drawn(adata, "GENE7", genes=genes), wanted, rtol=1e-5)
    np.testing.assert_allclose(drawn(activity, "Gene7"), wanted, rtol=1e-5)
    with pytest.raises(ValueError, match="genes="):
        atac.pl.umap(adata, "Gene7")


def test_each_block_of_markers_is_headed_by_its_genes(adata):
    table, genes = atac.markers(adata, "cell_type"), genes_at(adata.var)
    genes = genes.assign(start=(genes["start"] + genes["end"]) // 2)
    ax = atac.pl.markers(adata, table, "cell_type", genes=genes)
    headings = [text.get_text().split() for text in ax.child_axes[-1].get_xticklabels()]
    groups = [text.get_text() for text in ax.get_xticklabels()]
    assert headings == [list(genes["gene"][table["peak"][table["group"] == group][:3]]) for group in groups]
