"""Solutions to the exercises of "A score for each label"."""

import numpy as np


def ridge_by_samples(X, y, penalty):
    return X.T @ np.linalg.solve(X @ X.T + penalty * np.eye(len(X)), y)


def balanced_accuracy(calls, truth):
    return np.mean([np.mean(calls[truth == label] == label) for label in np.unique(truth)])
