"""Solutions to the exercises of "Stability"."""

import numpy as np


def inertia(points, clusters):
    groups = [points[clusters == cluster] for cluster in np.unique(clusters)]
    return sum(np.sum((group - group.mean(axis=0)) ** 2) for group in groups)


def chance_of_none(m, n):
    return (1 - m / n) ** n
