"""Solutions to the exercises of "Which anchors to believe"."""

import numpy as np


def shares_by_population(vectors):
    others = (vectors.sum(axis=0) - vectors) / (len(vectors) - 1)
    return (others * vectors).sum(axis=1) / (vectors**2).sum(axis=1)


def without_direction(points, direction):
    e = direction / np.linalg.norm(direction)
    return points - np.outer(points @ e, e)
