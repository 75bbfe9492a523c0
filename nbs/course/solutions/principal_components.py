"""Solutions to the exercises of "The map"."""

import numpy as np


def share_explained(X, w):
    return (X @ w).var() / X.var(axis=0).sum()


def without(X, w):
    return X - np.outer(X @ w, w)
