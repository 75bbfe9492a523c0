"""Solutions to the exercises of "Study 5: malignant cells"."""

from atlas_notebooks import atac


def stage_ratios(stages, malignant):
    return stages[malignant].value_counts(normalize=True) / stages[~malignant].value_counts(normalize=True)


def disease_peaks(data, strata):
    return atac.markers(data, "batch", groups="leukaemia", batch_key=strata)["peak"]
