"""Solutions to the exercises of "Similarity normalization"."""

import numpy as np


def cosine(X):
    depth = X.sum(axis=1)
    return X @ X.T / np.sqrt(np.outer(depth, depth))


def z_scores(scores, d):
    z = np.empty(len(scores))
    for group in np.array_split(np.argsort(d), 10):
        z[group] = (scores[group] - scores[group].mean()) / scores[group].std()
    return z
