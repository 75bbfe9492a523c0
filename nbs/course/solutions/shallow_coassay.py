"""Solutions to the exercises of "Study 3: a shallow co-assay"."""


def right_by_distance(peaks, nearest, true_gene):
    return (nearest.loc[peaks, "gene"] == true_gene.loc[peaks]).mean()


def fold_enrichment(first, second, n_peaks):
    return len(first & second) / (len(first) * len(second) / n_peaks)
