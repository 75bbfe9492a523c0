"""Solutions to the exercises of "Variance partitioning"."""

import numpy as np


def to_shares(theta):
    variances = np.append(theta, 1)
    return variances / variances.sum()


def draw_gene(lineage, platform, sd_a, sd_b, sd_residual, rng):
    a, b = rng.normal(0, sd_a, lineage.max() + 1), rng.normal(0, sd_b, platform.max() + 1)
    return a[lineage] + b[platform] + rng.normal(0, sd_residual, len(lineage))


def lost_markers(shares, kept):
    dropped = shares.drop(kept)
    return dropped.index[dropped["lineage"] > dropped["platform"]]
