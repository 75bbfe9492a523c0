import numpy as np
import pandas as pd
import pytest
from anndata import read_h5ad

from atlas_notebooks import atac, bridge, rna, simulate


@pytest.fixture(scope="module")
def world():
    return simulate.expression(800, 10, n_lineages=5, rng=5)


@pytest.fixture(scope="module")
def atlas(world):
    return rna.Atlas.build(world.expression, world.samples)


@pytest.fixture
def adata(world):
    """Three combined datasets. The co-assay's RNA is of a platform that the atlas has not seen, and lacks one type."""
    cells = simulate.single_cells(world, 1000)
    profiles = cells.to_df().groupby(cells.obs["lineage"].to_numpy()).mean().T
    simulated = simulate.scatac(
        1200,
        4000,
        cell_types=list(profiles),
        batches=["multiome", "first", "second"],
        depth=[400, 800, 600],
        missing={"multiome": [profiles.columns[-1]]},
        paired="multiome",
        rna_profiles=profiles,
        rna_depth=400,
        rng=5,
    )
    parts = {
        name: simulated[cells].copy() for name, cells in simulated.obs.groupby("batch", observed=True).groups.items()
    }
    del parts["first"].obsm["rna"], parts["second"].obsm["rna"]
    return atac.combine(parts)


def test_atac_only_cells_get_their_type_or_unknown(adata, atlas, tmp_path):
    table = bridge(adata, atlas)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    obs = read_h5ad(tmp_path / "cells.h5ad").obs
    reachable = obs["cell_type"].isin(obs.query("batch == 'multiome'")["cell_type"])
    expected = obs["cell_type"].astype(str).where(reachable, "unknown")
    right = (obs["atlas_label"].astype(str) == expected)[obs["batch"] != "multiome"]
    assert right.mean() > 0.85 and right[~reachable].mean() > 0.95
    assert right[obs["atlas_label"] != "unknown"].mean() > 0.98
    assert (obs["atlas_confidence"][obs["atlas_label"] == "unknown"] == 0).all()
    assert table["n_cells"].sum() == adata.n_obs and table["n_rna_cells"].sum() == 400

    graph = adata.obsp["connectivities"]
    pd.testing.assert_frame_equal(bridge(adata, atlas), table)
    assert adata.obsp["connectivities"] is graph


def test_a_backed_file_and_a_view_give_the_same_labels(adata, atlas, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed, view = read_h5ad(tmp_path / "cells.h5ad", backed="r"), adata[:]
    pd.testing.assert_frame_equal(bridge(backed, atlas), bridge(view, atlas))
    assert backed.obs["atlas_label"].equals(view.obs["atlas_label"]) and "atlas_label" not in adata.obs


def test_confidence_follows_the_purity_of_a_cluster(adata, atlas):
    kind, has_rna = adata.obs["cell_type"].astype(str), adata.obs["batch"] == "multiome"
    major, minor = kind[has_rna].value_counts().index[[0, -1]]
    adata.obs["merged"] = kind.replace({minor: major})
    row = bridge(adata, atlas, groupby="merged", pool_size=10).loc[major]
    assert row["label"] == major
    assert row["confidence"] == pytest.approx((kind[has_rna] == major).sum() / row["n_rna_cells"], abs=0.15)


def test_a_few_strays_do_not_name_a_large_cluster(adata, atlas):
    has_rna = (adata.obs["batch"] == "multiome").to_numpy()
    strays = np.flatnonzero(has_rna & (adata.obs["cell_type"] == adata.obs["cell_type"].iloc[0]))[:20]
    adata.obs["group"] = np.where(has_rna & ~np.isin(np.arange(adata.n_obs), strays), "home", "large")
    assert bridge(adata, atlas, groupby="group").at["large", "reason"] == "too few co-assay cells"
    assert bridge(adata, atlas, groupby="group", min_share=0).at["large", "label"] == adata.obs["cell_type"].iloc[0]
    assert set(bridge(adata, atlas, groupby="group", pool_size=390)["label"]) == {"unknown"}


@pytest.mark.parametrize("fault", ["no RNA", "other genes", "column", "reference", "interrupt"])
def test_failure_changes_nothing(adata, atlas, fault, monkeypatch, fingerprint):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    options = {"column": {"by": "nothing"}, "reference": {"reference": "nothing"}}.get(fault, {})
    if fault == "no RNA":
        del adata.obsm["rna"]
    elif fault == "other genes":
        adata.uns["rna_genes"] = np.array([f"other{i}" for i in range(adata.obsm["rna"].shape[1])])
    elif fault == "interrupt":
        monkeypatch.setattr(rna.Atlas, "annotate", interrupt)
    before = fingerprint(adata)
    with pytest.raises(KeyboardInterrupt if fault == "interrupt" else ValueError):
        bridge(adata, atlas, **options)
    assert fingerprint(adata) == before
