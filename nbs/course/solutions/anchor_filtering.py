"""Solutions to the exercises of "Anchor filtering"."""

import numpy as np


def mutual_pairs(distances, k):
    query_lists = distances <= np.sort(distances, axis=1)[:, [k - 1]]
    reference_lists = distances <= np.sort(distances, axis=0)[[k - 1]]
    return query_lists & reference_lists


def share_passing(n_coordinates, rng):
    return (abs(rng.normal(size=(10_000, n_coordinates))) <= 2).all(axis=1).mean()


def robust_scores(G, links, neighbourhoods):
    around = G[neighbourhoods]
    median = np.median(around, axis=1)
    spread = 1.48 * np.median(abs(around - median[:, None]), axis=1)
    return (abs(G[:, None] - median[links]) / spread[links]).max(axis=2)
