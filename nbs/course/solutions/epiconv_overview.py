"""Solutions to the exercises of "epiConv in forty lines"."""

import numpy as np


def shifted(E, query, reference):
    moved = E.copy()
    moved[query] += E[reference].mean(axis=0) - E[query].mean(axis=0)
    return moved


def false_anchors(S, types, query, reference, anchor_links):
    _, kept = anchor_links(S, query, reference[types[reference] != "C"])
    return np.mean(kept.any(axis=1)[types[query] == "C"])
