"""Markdown output for the benchmark scripts."""

import pandas as pd


def print_table(title: str, table: pd.DataFrame) -> None:
    """Print `table` under a heading, with its index as the first column and three decimals at most."""
    header = [table.index.name or "", *table.columns]
    rows = [header, ["---"] * len(header), *table.round(3).itertuples()]
    print(f"### {title}\n", *("| " + " | ".join(map(str, row)) + " |" for row in rows), "", sep="\n", flush=True)
