"""Solutions to the exercises of "Pseudo-bulk projection"."""

import numpy as np


def cells_needed(p, wanted):
    return int(np.ceil(np.log(1 - wanted) / np.log(1 - p)))


def sums_by_product(counts, pool_of):
    return (pool_of == np.arange(pool_of.max() + 1)[:, None]) @ counts
