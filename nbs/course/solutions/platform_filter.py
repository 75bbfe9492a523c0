"""Solutions to the exercises of "The platform filter"."""

import numpy as np


def from_within(y, platform):
    within = sum(np.sum((y[platform == p] - y[platform == p].mean()) ** 2) for p in np.unique(platform))
    return 1 - within / np.sum((y - y.mean()) ** 2)


def equal_platforms(platform):
    return 1 / np.bincount(platform)[platform]
