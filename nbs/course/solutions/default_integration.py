"""Solutions to the exercises of "The default method"."""

import numpy as np


def slope_within(z, x, types):
    z, x = z.copy(), x.copy()
    for name in np.unique(types):
        own = types == name
        z[own] -= z[own].mean(axis=0)
        x[own] -= x[own].mean()
    return x @ z / (x @ x)


def share_from_other_batch(neighbours, batch):
    return (batch[neighbours] != batch[:, None]).mean()
