"""Solutions to the exercises of "Study 4: a hidden population"."""


def share_higher(first, second):
    return (first[:, None] > second).mean()


def precision_and_recall(called, real):
    right = (called & real).sum()
    return right / called.sum(), right / real.sum()
