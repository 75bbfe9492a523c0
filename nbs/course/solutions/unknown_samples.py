"""Solutions to the exercises of "How sure, and when to say 'unknown'"."""

import numpy as np


def calibration_error(confidence, right):
    bins = np.minimum(confidence * 10, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(confidence)


def caught(members, strangers, cost):
    return np.mean(strangers > np.quantile(members, 1 - cost))
