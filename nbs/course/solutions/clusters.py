"""Solutions to the exercises of "Clusters with evidence"."""

import numpy as np


def held_out_score(Z):
    fit, test = Z[:, ::2], Z[:, 1::2]
    first = np.linalg.eigh(fit @ fit.T)[1][:, -1] > 0  # fitted_split(fit)
    difference = test[first].mean(axis=0) - test[~first].mean(axis=0)
    score = (difference**2).sum() / (1 / first.sum() + 1 / (~first).sum())  # chi_square(test, first)
    return (score - test.shape[1]) / np.sqrt(2 * test.shape[1])


def smallest_difference(n, P):
    x = n * np.log(2) - np.log(0.05)
    return np.sqrt(4 * (2 * np.sqrt(P * x) + 2 * x) / n)
