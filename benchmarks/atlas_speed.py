"""Time the atlas at the paper's size, beside the authors' per-gene statsmodels loop, on simulated data.

The loop is timed on 100 genes and scaled to all of them; a bootstrap would repeat it once for each resample.
"""

import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial

import pandas as pd
import statsmodels.formula.api as smf
from report import seconds

from atlas_notebooks import rna, simulate

N_GENES, N_SAMPLES, N_PLATFORMS, N_RESAMPLES = 13_661, 850, 10, 500


def peak_megabytes(job: Callable[[], object]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def collection(n_samples: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    world = simulate.expression(
        N_GENES, n_samples // 17, samples_per_dataset=17, n_platforms=N_PLATFORMS, probe_effect=1.2, unmeasured=0
    )
    return world.expression, world.samples


def authors_filter_seconds(expression: pd.DataFrame, samples: pd.DataFrame) -> float:
    def fit(ranks: pd.DataFrame) -> None:
        for _, gene in ranks.iterrows():
            table = pd.DataFrame({"y": gene, "platform": samples["platform"]})
            smf.mixedlm("y ~ platform", table, groups=table["platform"]).fit()

    ranks = rna.rank(expression)
    with warnings.catch_warnings(action="ignore"):  # the model is singular by construction
        fit(ranks[:1])
        return seconds(partial(fit, ranks[:100])) * N_GENES / 100


def beside_the_authors() -> None:
    expression, samples = collection(N_SAMPLES)
    first_build = seconds(lambda: rna.Atlas.build(expression, samples))
    loop = authors_filter_seconds(expression, samples)
    atlas = rna.Atlas.build(expression, samples)
    sparse_query = expression.sample(frac=0.4, random_state=0)
    jobs: dict[str, tuple[Callable[[], object], float | None]] = {
        "Build": (partial(rna.Atlas.build, expression, samples), loop),
        f"{N_RESAMPLES} bootstraps, k = 2..8, K-means": (atlas.stability, loop * N_RESAMPLES),
        "The same, Ward": (partial(atlas.stability, method="ward"), loop * N_RESAMPLES),
        "Mixed model, two factors": (partial(atlas.partition_variance, ["lineage", "platform"]), None),
        "Mixed model, three factors": (partial(atlas.partition_variance, ["lineage", "platform", "dataset"]), None),
        "Threshold sweep": (atlas.sweep, None),
        f"Project {N_SAMPLES} samples": (partial(atlas.project, expression), None),
        "The same, 60% of genes missing": (partial(atlas.project, sparse_query), None),
    }
    print(f"### Atlas speed: {N_GENES:,} genes x {N_SAMPLES} simulated samples, {len(atlas.genes):,} genes kept\n")
    print("| Step | Seconds | Authors' filter alone, scaled up | Times faster |\n|---|---|---|---|")
    print(f"| Build, first call | {first_build:.2f} | {loop:,.0f} | {loop / first_build:,.0f} |")
    for name, (job, peer) in jobs.items():
        ours = seconds(job)
        comparison = f"{peer:,.0f} | {peer / ours:,.0f}" if peer else " | "
        print(f"| {name} | {ours:.2f} | {comparison} |")


def costs(n_samples: int) -> dict[str, tuple[float, float]]:
    expression, samples = collection(n_samples)
    atlas = rna.Atlas.build(expression, samples)
    jobs: dict[str, Callable[[], object]] = {
        "Build": partial(rna.Atlas.build, expression, samples),
        "20 bootstraps, K-means": partial(atlas.stability, n_resamples=20),
        "Mixed model, two factors": partial(atlas.partition_variance, ["lineage", "platform"]),
    }
    return {name: (min(seconds(job), seconds(job)), peak_megabytes(job)) for name, job in jobs.items()}


def at_ten_times_the_samples() -> None:
    small, large = costs(N_SAMPLES), costs(10 * N_SAMPLES)
    print(f"\n### Atlas growth from {N_SAMPLES} to {10 * N_SAMPLES:,} samples, faster of two runs\n")
    print("| Step | Seconds | Growth | Peak MB allocated | Growth |\n|---|---|---|---|---|")
    for name, (time_1, memory_1) in small.items():
        time_10, memory_10 = large[name]
        print(
            f"| {name} | {time_1:.2f} to {time_10:.2f} | {time_10 / time_1:.1f} "
            f"| {memory_1:,.0f} to {memory_10:,.0f} | {memory_10 / memory_1:.1f} |"
        )


if __name__ == "__main__":
    beside_the_authors()
    at_ten_times_the_samples()
