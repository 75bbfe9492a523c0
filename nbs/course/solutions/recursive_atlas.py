"""Solutions to the exercises of "The recursive atlas"."""

import numpy as np


def share_between(z, groups):
    between = sum(np.mean(groups == name) * (z[groups == name].mean() - z.mean()) ** 2 for name in np.unique(groups))
    return between / z.var()


def overlapping_arms(atlas):
    is_progenitor = atlas.samples["lineage"] == "progenitor"
    return {arm: is_progenitor | (atlas.samples["arm"] == arm) for arm in ["myeloid", "lymphoid"]}
