"""Measuring and Markdown output for the benchmark scripts."""

import resource
import sys
from collections.abc import Callable
from timeit import timeit

import pandas as pd


def seconds(job: Callable[[], object]) -> float:
    return timeit(job, number=1)


def peak_gigabytes() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def skip(reason: str) -> None:
    print(f"Skipped: {reason}.", file=sys.stderr)


def print_table(title: str, table: pd.DataFrame) -> None:
    """Print `table` under a heading, with its index as the first columns and three decimals at most."""
    header = [*(name or "" for name in table.index.names), *table.columns]
    cells = table.round(3).astype("string").fillna("").reset_index(allow_duplicates=True)
    rows = [header, ["---"] * len(header), *cells.to_numpy()]
    print(f"### {title}\n", *("| " + " | ".join(map(str, row)) + " |" for row in rows), "", sep="\n", flush=True)
