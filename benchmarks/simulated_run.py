"""A simulated 10x run at the scale of a human genome, which is kept in the temporary folder for the next benchmark."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from xopen import xopen

CHROMOSOMES = {f"chr{number}": 150_000_000 for number in range(1, 21)}
N_PEAKS, N_GENES = 150_000, 20_000
SHARES = [0.3, 0.2, 0.15, 0.12, 0.1, 0.07, 0.04, 0.02]  # of the cell types, two to a lineage
DOUBLET_RATE, AMBIENT = 0.06, 0.05


def _transcripts(chrom: str, starts: np.ndarray, rng: np.random.Generator) -> str:
    """Lines of a GTF file."""
    ends = np.minimum(starts + rng.lognormal(10.2, 1, len(starts)).astype(int), CHROMOSOMES[chrom])
    return "".join(
        f'{chrom}\tsimulated\ttranscript\t{start + 1}\t{end}\t.\t+\t.\tgene_id "{chrom}_{start}"; '
        f'gene_name "{chrom}_{start}"; transcript_id "{chrom}_{start}.1";\n'
        for start, end in zip(starts, ends, strict=True)
    )


@dataclass(frozen=True)
class Run:
    """`n_cells` droplets with cells, ten times as many empty ones, and `depth` fragments for each of the former."""

    n_cells: int
    depth: int

    def _path(self, name: str) -> Path:
        return Path(tempfile.gettempdir(), "atlas-notebooks-fragments", f"{self.n_cells}x{self.depth}", name)

    fragments = property(lambda self: self._path("fragments.tsv.gz"))
    peaks = property(lambda self: self._path("peaks.bed"))
    genes = property(lambda self: self._path("genes.gtf"))
    truth = property(lambda self: self._path("truth.csv"))

    def write(self) -> None:
        """Fragments sorted by position, as Cell Ranger writes them, with 60% of them at peaks."""
        if self.truth.exists():
            return
        self.truth.parent.mkdir(parents=True, exist_ok=True)
        rng, n_types, n_pairs = np.random.default_rng(0), len(SHARES), round(DOUBLET_RATE * self.n_cells)
        numbers = rng.choice(4**16, 11 * self.n_cells, replace=False)
        names = ["".join(bases) + "-1" for bases in np.array(list("ACGT"))[numbers[:, None] >> 2 * np.arange(16) & 3]]
        # The sources of fragments: each droplet, and then the second cells of the first few.
        droplet = np.r_[np.arange(len(names)), np.arange(n_pairs)]
        kind, size = rng.choice(n_types, len(droplet), p=SHARES), rng.lognormal(0, 0.5, len(droplet))
        size[self.n_cells : len(names)] *= AMBIENT / 10
        size *= self.n_cells * self.depth / len(CHROMOSOMES) / size.sum()

        options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        n_peaks, n_genes = N_PEAKS // len(CHROMOSOMES), N_GENES // len(CHROMOSOMES)
        barcodes = pa.array(names)
        with xopen(self.fragments, "wb", threads=0) as out, self.peaks.open("w") as bed, self.genes.open("w") as gtf:
            for chrom, length in CHROMOSOMES.items():
                sites = rng.choice(np.arange(1000, length - 2000, 1000), n_peaks, replace=False)
                bed.writelines(f"{chrom}\t{site}\t{site + 500}\n" for site in np.sort(sites))
                gtf.write(_transcripts(chrom, np.sort(sites[:n_genes]) + 200, rng))
                lineages = rng.normal(0, 0.7, (n_types // 2, n_peaks)).repeat(2, axis=0)
                heights = rng.lognormal(0, 1, n_peaks) * rng.lognormal(lineages, 0.4)
                heights[:, :n_genes] *= 5  # promoters
                source = np.repeat(np.arange(len(droplet)), rng.poisson(size))
                start = rng.integers(0, length - 1000, n := len(source))
                at_peak = np.where(rng.random(n) < 0.6, kind[source], -1)
                for number, height in enumerate(heights):
                    own = np.flatnonzero(at_peak == number)
                    chosen = rng.permutation(sites.repeat(rng.multinomial(len(own), height / height.sum())))
                    start[own] = chosen + rng.integers(-100, 400, len(own))
                order = start.argsort()
                columns = {
                    "chrom": pa.repeat(chrom, n),
                    "start": start[order],
                    "end": start[order] + rng.integers(30, 400, n),
                    "barcode": barcodes.take(droplet[source[order]]),
                    "reads": rng.geometric(0.6, n),
                }
                pyarrow.csv.write_csv(pa.table(columns), out, options)
        cells = {"cell_type": kind[: self.n_cells], "is_doublet": np.arange(self.n_cells) < n_pairs}
        pd.DataFrame(cells, names[: self.n_cells]).to_csv(self.truth)
