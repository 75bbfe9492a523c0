"""Solutions to the exercises of "The noise edge"."""

import numpy as np


def shuffled_edge(Y, rng):
    shuffled = rng.permuted(Y, axis=0)
    K = shuffled @ shuffled.T
    np.fill_diagonal(K, 0)
    return np.linalg.eigvalsh(K)[-1]


def top_eigenvalue(theta, g):
    r = min(np.sqrt(g) / theta, 1)
    return np.sqrt(g) / r + g + np.sqrt(g) * r
