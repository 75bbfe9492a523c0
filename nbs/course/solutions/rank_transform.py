"""Solutions to the exercises of "The rank transform"."""

import numpy as np


def rank_of_zero(n_zeros, n_genes):
    return (n_zeros - 1) / 2 / (n_genes - 1)


def quantile_normalised(table):
    return np.sort(table, axis=0).mean(axis=1)[table.argsort(axis=0).argsort(axis=0)]


def agreement_after_length(counts, lengths, rank):
    return np.corrcoef(rank(counts), rank(counts / lengths))[0, 1]
