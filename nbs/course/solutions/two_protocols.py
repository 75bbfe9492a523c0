"""Solutions to the exercises of "Study 1: two protocols"."""

import numpy as np


def inverse_simpson(neighbours, labels):
    return 1 / sum((labels[neighbours] == label).mean(axis=1) ** 2 for label in np.unique(labels))


def overfitted_share(neighbours, is_t, is_orphan):
    return (inverse_simpson(neighbours, is_t)[is_orphan] > 1.1).mean()
