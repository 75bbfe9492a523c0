"""Solutions to the exercises of "A study of bone marrow"."""


def best_possible(counts):
    a, b = counts.T
    return (2 * a * b / (a + b)).sum() / counts.sum()


def replicated(first, second):
    return len(first.merge(second, on=["peak", "group"])) / len(first)
