"""Solutions to the exercises of "What is in a tube of blood?"."""

import pandas as pd


def verdict(labels, needed):
    shares = pd.Series(labels).value_counts(normalize=True)
    return shares.index[0] if shares.iloc[0] >= needed else "unsure"


def cell_shares(shares, rna_per_cell):
    cells = shares / rna_per_cell
    return cells / cells.sum(axis=1, keepdims=True)
