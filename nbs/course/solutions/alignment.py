"""Solutions to the exercises of "Aligning one batch"."""

import numpy as np


def direct_vectors(query, reference, links):
    return links @ reference / links.sum(axis=1, keepdims=True) - query


def share_allowed(density, popularity, length, radius):
    def f(x):
        return x**4 / (1 + x**4)

    return f(np.maximum(density, popularity) / 0.3) * f(length / (0.3 * radius))
