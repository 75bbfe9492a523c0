"""Speed of `Atlas.annotate`, its first call included, beside SingleR."""

from functools import partial

import annotators
import pandas as pd
import real
from report import print_table, seconds

from atlas_notebooks import rna, simulate


def main() -> None:
    world = simulate.expression(13_661, 50, samples_per_dataset=17, n_platforms=5, unmeasured=0)
    simulated, blood = (world.expression, world.samples), real.blood()
    jobs = {f"{n:,} samples, simulated atlas of 850": (simulated, world.new_dataset(n)[0]) for n in (10, 1000)}
    jobs["pbmc3k's cells, blood collection"] = blood, real.cells("pbmc3k").to_df().T
    rows = {}
    for name, (reference, query) in jobs.items():
        ours = partial(rna.Atlas.build(*reference, label_keys=[]).annotate, query, "lineage")
        first, later, peer = map(seconds, [ours, ours, partial(annotators.peer(*reference), query)])
        rows[name] = {"first call": first, "later calls": later, "SingleR": peer, "SingleR / first call": peer / first}
    print_table("Seconds to annotate", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
