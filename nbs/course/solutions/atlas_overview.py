"""Solutions to the exercises of "The atlas in forty lines"."""

import numpy as np


def leading_genes(loadings, n):
    return np.argsort(-abs(loadings[:, 0]))[:n]


def share_lost(ranks, arm, kept, platform_fraction):
    return np.mean(platform_fraction(ranks, arm)[kept] > 0.2)
