"""Speed of `Atlas.annotate`, its first call included, beside SingleR."""

import runpy
from functools import partial

import anndata as ad
import pandas as pd
from annotation import QUALITY
from report import print_table, seconds, skip

from atlas_notebooks import rna, simulate


def main() -> None:
    if not QUALITY.exists():
        skip(f"{QUALITY} and the real data beside it are absent")
        return
    quality = runpy.run_path(str(QUALITY))
    world = simulate.expression(13_661, 50, samples_per_dataset=17, n_platforms=5, unmeasured=0)
    simulated, blood = (world.expression, world.samples), quality["blood"](quality["sources"]())
    jobs = {f"{n:,} samples, simulated atlas of 850": (simulated, world.new_dataset(n)[0]) for n in (10, 1000)}
    jobs["pbmc3k's cells, blood collection"] = blood, ad.read_h5ad(quality["DATA"] / "pbmc3k.h5ad").to_df().T
    rows = {}
    for name, (reference, query) in jobs.items():
        ours = partial(rna.Atlas.build(*reference, label_keys=[]).annotate, query, "lineage")
        first, later, peer = map(seconds, [ours, ours, partial(quality["peer"](*reference), query)])
        rows[name] = {"first call": first, "later calls": later, "SingleR": peer, "SingleR / first call": peer / first}
    print_table("Seconds to annotate", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
