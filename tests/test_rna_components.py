"""The principal components of an RNA guide, against dense NumPy."""

import numpy as np
from scipy import sparse

from atlas_notebooks import simulate
from atlas_notebooks.atac.integration.guidance import rna_components


def test_components_are_those_of_the_scaled_log_counts():
    counts = simulate.scatac(200, 500, cell_types=4, batches=1, paired=True).obsm["rna"][:, :300].toarray()
    counts = counts[:, counts.any(axis=0)]
    logs = np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))
    scaled = np.minimum((logs - logs.mean(axis=0)) / logs.std(axis=0), 10)
    U, lengths, _ = np.linalg.svd(scaled - scaled.mean(axis=0), full_matrices=False)
    found = rna_components(sparse.csr_array(counts), n_components=3)
    assert np.allclose(abs(found), abs(U * lengths)[:, :3], atol=0.01)
