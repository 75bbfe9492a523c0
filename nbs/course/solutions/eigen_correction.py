"""Solutions to the exercises of "Eigen-correction with residuals"."""

import numpy as np


def residual(S, r):
    values, vectors = np.linalg.eigh(S)
    strongest = np.argsort(-abs(values))[:r]
    E = vectors[:, strongest]
    return S - E * values[strongest] @ E.T


def batch_shares(E, is_query):
    return np.array([np.corrcoef(column, is_query)[0, 1] ** 2 for column in E.T])


def place(s, U, values):
    return np.linalg.lstsq(U * values, s)[0]
