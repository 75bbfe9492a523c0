"""Solutions to the exercises of "Correction vectors"."""

import numpy as np

from atlas_notebooks.numerics.neighbours import nearest


def gaussian_mean(cells, anchors, vectors, h):
    weights = np.exp(-(np.linalg.norm(cells[:, None] - anchors, axis=2) ** 2) / (2 * h**2))
    return weights @ vectors / weights.sum(axis=1, keepdims=True)


def repeated(query, reference, find_links, n_rounds):
    for _ in range(n_rounds):
        L = find_links(query)
        anchors, L = query[L.any(axis=1)], L[L.any(axis=1)]
        vectors = L @ reference / L.sum(axis=1, keepdims=True) - anchors
        query = query + vectors[nearest(query, 20, anchors)[0]].mean(axis=1)
    return query
