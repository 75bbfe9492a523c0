"""Solutions to the exercises of "Projection"."""

import numpy as np


def strongest_push(ranks, centre, loadings):
    return np.argmax((ranks - centre) * loadings)


def zeros_to_missing(values):
    return np.where((values == 0).all(axis=0), np.nan, values)


def distance_from_map(X, loadings):
    return np.linalg.norm(X - X @ loadings @ loadings.T, axis=1)
