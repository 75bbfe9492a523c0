"""Folds for the build report's held-out test."""

import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from atlas_notebooks.rna.labels.folds import study_folds

SAMPLES = st.lists(st.tuples(st.sampled_from([*"ABCDE", None]), st.integers(0, 7)), min_size=1, max_size=25)


@given(SAMPLES, st.integers(2, 5), st.integers(0, 9))
@example([("A", 0), ("A", 1), ("B", 1), ("B", 2), ("C", 2), ("C", 0)], 2, 0)  # two folds cannot part these
def test_studies_stay_whole_and_no_label_loses_all_its_studies(rows, n_folds, seed):
    table = pd.DataFrame(rows, columns=["label", "study"])
    table["fold"] = study_folds(table["label"], table["study"], n_folds, rng=seed)
    assert (table.groupby("study")["fold"].nunique() == 1).all()
    spread = table.groupby("label").nunique()
    assert ((spread["fold"] > 1) == (spread["study"] > 1)).all()


def test_studies_that_are_alike_are_dealt_evenly():
    assert pd.Series(study_folds(["T"] * 20, range(20), 5)).value_counts().to_dict() == dict.fromkeys(range(5), 4)
