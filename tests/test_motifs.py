import gzip

import numpy as np
import pandas as pd
import pytest

from atlas_notebooks import atac, simulate
from atlas_notebooks.atac.biology import motif_sites
from atlas_notebooks.atac.biology.motif_sites import find_motifs, read_motifs, scan

COUNTS = np.array([[8, 0, 1, 1], [0, 0, 10, 0], [5, 1, 2, 2]])
JASPAR = ">M1\tGata\nA [ 8 0 5 ]\nC [ 0 0 1 ]\nG [ 1 10 2 ]\nT [ 1 0 2 ]\n"
MEME = (
    "MEME version 4\n\nMOTIF M1 Gata\nletter-probability matrix: alength= 4 w= 3\n"
    " 0.8 0 0.1 0.1\n 0 0 1 0\n 0.5 0.1 0.2 0.2\nURL none\n"
)
SAME_MOTIF = {
    "jaspar": JASPAR,
    "windows": "\ufeff" + JASPAR.replace("\n", "\r\n\r\n"),
    "other order": ">M1 Gata\nt 1 0 2\na 8 0 5\nc 0 0 1\ng 1 10 2\n",
    "bare": "8 0 5\n0 0 1\n1 10 2\n1 0 2",
    "meme": MEME,
    "meme with log odds": MEME.replace("letter", "log-odds matrix: w= 3\n1 2 3 4\n1 2 3 4\n1 2 3 4\nletter"),
}


@pytest.mark.parametrize("form", SAME_MOTIF)
def test_every_form_gives_the_same_motif(form, tmp_path):
    (tmp_path / "M1 Gata.pfm").write_bytes(SAME_MOTIF[form].encode())
    motifs = read_motifs(tmp_path)
    assert list(motifs) == ["M1 Gata"] and np.allclose(motifs["M1 Gata"], COUNTS / 10)


@pytest.mark.parametrize(
    "text", [JASPAR[:-5], MEME[:-26], JASPAR + JASPAR.replace("8", "1"), JASPAR.replace("8", "-8"), ">chr1\nACGT\n"]
)
def test_broken_motifs_are_named(text, tmp_path):
    (path := tmp_path / "broken.txt").write_text(text)
    with pytest.raises(ValueError, match="broken.txt.*motif"):
        read_motifs(path)


def test_real_files_agree_across_formats(shared):
    folder = shared / "data/formats/atac/motifs"
    names = ["MA0139.1.jaspar", "MA0139.1.meme", "headerless/MA0139.1_CTCF.jaspar"]
    first, *others = (next(iter(read_motifs(folder / name).values())) for name in names)
    assert first.shape == (19, 4) and all(np.allclose(first, other, atol=1e-5) for other in others)
    assert [len(read_motifs(folder / name)) for name in ("test.meme", "test2.meme", "headerless")] == [12, 4, 11]


@pytest.mark.parametrize("length", [5, 8, 9])
def test_scan_matches_scoring_every_word(length, monkeypatch):
    monkeypatch.delattr(pytest.importorskip("lightmotif"), "scan")  # it loses sites on processors without AVX2
    monkeypatch.setattr(motif_sites, "_PART", 10_000)
    rng = np.random.default_rng(length)
    motif, codes = rng.dirichlet([0.4] * 4, length), rng.choice(5, (4000, 60), p=[0.245] * 4 + [0.02])
    weights = np.log2((motif + 0.002) / 1.008 / 0.25)
    every_word = weights[range(length), np.indices([4] * length).reshape(length, -1).T].sum(axis=1)
    threshold = np.quantile(every_word, 1 - 5e-4, method="higher")
    words = np.lib.stride_tricks.sliding_window_view(codes, length, axis=1)
    tables = (np.c_[table, np.full(length, -np.inf)] for table in (weights, weights[::-1, ::-1]))
    best = np.max([table[range(length), words].sum(axis=2).max(axis=1) for table in tables], axis=0)
    hits = scan(np.frombuffer(b"ACGTN", np.uint8)[codes], {"m": motif}, max_p=5e-4).toarray()[:, 0] > 0
    sure = (best > threshold + 0.15) | (best > every_word.max() - 1e-6)
    assert sure.sum() > 50 and hits[sure].all() and not hits[best < threshold - 0.05].any()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    pytest.importorskip("lightmotif")
    adata = simulate.scatac(600, 3000, cell_types=2, batches=1, depth_spread=0.7, rng=4)
    files = simulate.genome(adata, tmp_path_factory.mktemp("genome"), rng=4)
    return adata, files, find_motifs(adata, files.fasta, files.meme)


def test_planted_motifs_are_found_and_shuffled_labels_find_none(world):
    adata, _, sites = world
    found = atac.markers(adata, "cell_type")
    called = atac.motif_enrichment(found, sites).query("p_adjusted < 0.01")
    assert called[["group", "motif"]].to_numpy().tolist() == [["A1", "TF_A1"], ["A2", "TF_A2"]]
    rng = np.random.default_rng(0)
    groups = {str(i): rng.permutation(adata.var_names)[:200] for i in range(60)}
    shuffled = atac.motif_enrichment(groups, sites)
    assert (shuffled["p_value"] < 0.05).mean() < 0.05 and shuffled["p_adjusted"].min() > 0.01


def test_gc_rich_peaks_are_compared_with_their_like(world):
    adata, _, sites = world
    promoters = {"promoters": adata.var_names[adata.var["promoter"]]}
    blind = atac.MotifSites(sites.hits, sites.peaks, sites.motifs, np.full(adata.n_vars, 0.5))
    matched, unmatched = (atac.motif_enrichment(promoters, each)["p_adjusted"].min() for each in (sites, blind))
    assert unmatched < 0.001 and matched > 0.05


def test_scores_follow_type_and_not_depth(world):
    adata, _, sites = world
    scores = atac.motif_scores(adata, sites)
    assert scores["TF_A1"].groupby(adata.obs["cell_type"], observed=True).mean().diff().iloc[1] < -1
    assert scores.corrwith(pd.Series(np.log(adata.X.getnnz(axis=1)), adata.obs_names)).abs().max() < 0.15
    assert scores.filter(like="DECOY").std().between(0.6, 1.2).all()
    assert np.allclose(atac.motif_scores(adata[::-1], sites, motifs="TF_A2").iloc[::-1, 0], scores["TF_A2"], atol=1e-4)


def test_fasta_as_people_save_it(world, tmp_path):
    adata, files, sites = world
    text = files.fasta.read_text().lower().replace(">chr1", ">1 a->b, from Zürich").replace("\n", "\r\n")
    (path := tmp_path / "genome.fa.gz").write_bytes(gzip.compress(text.encode("utf-8-sig"), 1))
    again = find_motifs(adata, path, files.jaspar)
    assert (again.hits != sites.hits).nnz == 0 and np.array_equal(again.gc, sites.gc)
    assert np.corrcoef(sites.gc, adata.var["gc"])[0, 1] > 0.9


def test_wrong_genomes_are_named(world):
    adata, files, _ = world
    for peaks, fasta, message in [
        (["chr1:90000000-90000500"], files.fasta, "past its end"),
        (["chr7:100-600"], files.fasta, "lacks: 'chr7'"),
        (adata, files.gtf, "not a FASTA"),
    ]:
        with pytest.raises(ValueError, match=message):
            find_motifs(peaks, fasta, files.meme)
    with pytest.warns(UserWarning, match="take no part"):
        edges = find_motifs([*adata.var_names[:20], "chr1:0-20", "chrUn:1-500"], files.fasta, files.meme)
    assert np.isnan(edges.gc).tolist() == [False] * 21 + [True]


def test_export_keeps_odd_group_names_apart_and_inside_the_folder(tmp_path):
    peaks = ["chr1:0-100", "chr1:1000-1500", "chr2:50-851"]
    groups = {"../L2/3": peaks[:1], "t": peaks[1:2], "T": peaks[2:]}
    paths = atac.export_bed(peaks, groups, tmp_path / "out")
    assert {path.parent for path in paths} == {tmp_path / "out"} and len({path.name.lower() for path in paths}) == 4
    assert pd.read_csv(paths[0], sep="\t", header=None)[[1, 2]].to_numpy().tolist() == [
        [0, 250],
        [1050, 1450],
        [250, 650],
    ]
    paths[0].unlink()
    with pytest.raises(FileExistsError):
        atac.export_bed(peaks, groups, tmp_path / "out")
    assert not paths[0].exists()


def test_saved_sites_give_the_same_scores(world, tmp_path):
    adata, _, sites = world
    sites.save(path := tmp_path / "sites.h5ad")
    pd.testing.assert_frame_equal(atac.motif_scores(adata, atac.MotifSites.load(path)), atac.motif_scores(adata, sites))
    with pytest.raises(FileExistsError):
        sites.save(path)
    adata[:2].copy().write_h5ad(path)
    with pytest.raises(ValueError, match="sites.h5ad.*no motif sites"):
        atac.MotifSites.load(path)
