"""Solutions to the exercises of "Shared nearest neighbours"."""

import numpy as np


def jaccard(K):
    shared, lengths = K @ K.T, K.sum(axis=1)
    return shared / (lengths[:, None] + lengths - shared)


def times_listed(K):
    return K.sum(axis=0) - np.diag(K)
