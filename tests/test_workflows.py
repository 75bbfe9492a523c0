"""The workflows on users' files. `test_notebooks.py` runs them with their defaults."""

import shutil
import subprocess
import sys
from pathlib import Path

import anndata as ad
import h5py
import nbformat
import numpy as np
import pandas as pd
import pytest
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook
from scipy import sparse

from atlas_notebooks import rna, simulate
from atlas_notebooks.workflows import parameters
from atlas_notebooks.workflows.references import atlas_path
from atlas_notebooks.workflows.results import Results

ROOT = Path(__file__).resolve().parents[1]
WORKFLOWS, DATA = ROOT / "nbs" / "workflows", ROOT / "data"
DONORS = f"{DATA}/atac/donor1.h5ad,{DATA}/atac/donor2.h5ad"
STUDIES = {"expression": f"{DATA}/rna/datasets", "samples": f"{DATA}/rna/samples.tsv"}
CELLS = f"{DATA}/rna/single_cells.h5ad"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(workflow, *, only_checks=False, **values):
    """Run a workflow's cells in this process, which saves starting a kernel."""
    notebook = load_notebook_node(str(WORKFLOWS / f"{workflow}.ipynb"))
    cells = parameterize_notebook(notebook, {"output_dir": "out"} | values).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    injected = next(at for at, cell in enumerate(code) if "injected-parameters" in cell.metadata["tags"])
    namespace = {"In": []}
    for cell in code[: injected + 3 if only_checks else None]:
        namespace["In"].append(cell.source)
        exec(cell.source, namespace)


def table(name):
    return pd.read_table(f"out/{name}", index_col=0)


def report():
    return Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("workflow", "values", "message"),
    [
        ("build_atlas", STUDIES | {"expression": "nowhere/*.csv"}, "expression: there is no file or folder 'nowhere"),
        ("build_atlas", STUDIES | {"platform": "Platform"}, "Did you mean 'platform'"),
        ("build_atlas", STUDIES | {"label": "type"}, "no column of the sample table called 'type'"),
        ("build_atlas", STUDIES | {"keep": "arm:leg"}, "no value of 'arm' called 'leg'"),
        ("build_atlas", STUDIES | {"samples": f"{DATA}/rna/bulk_query_truth.tsv"}, "study01_1"),
        ("build_atlas", {"expression": STUDIES["expression"]}, "Name a sample table"),
        ("build_atlas", {"samples": STUDIES["samples"]}, "Name the expression files"),
        ("build_atlas", STUDIES | {"gene_map": f"study={DATA}/rna/samples.tsv"}, "for gene_map .* called 'study'"),
        ("build_atlas", {"treshold": 0.1}, "no parameter called 'treshold'. Did you mean 'threshold'"),
        ("build_atlas", {"threshold": "20%"}, "threshold must be a number, from 0 to 1"),
        ("annotate_samples", {"query": "nowhere.csv"}, "query: there is no file"),
        ("annotate_samples", {"query": str(ROOT / "settings.ini")}, "Name an atlas"),
        ("annotate_samples", {"atlas": CELLS, "query": CELLS}, "single_cells.h5ad"),
        ("annotate_samples", {"label": "linage"}, "Did you mean 'lineage'"),
        ("annotate_samples", {"query": CELLS, "groupby": "leiden"}, "called 'leiden'"),
        ("annotate_samples", {"query": CELLS, "layer": "counts"}, "counts"),
        ("annotate_samples", {"query": f"{DATA}/rna/bulk_query.csv", "compare": "arm"}, "-p samples"),
        ("integrate_atac", {"datasets": f"{DONORS},donor3.h5ad"}, "datasets: there is no file or folder 'donor3"),
        ("integrate_atac", {"datasets": DONORS, "batch_key": "donor"}, "no column of donor1's obs called 'donor'"),
        ("integrate_atac", {"datasets": DONORS, "label_key": "celltype"}, "Did you mean 'cell_type'"),
        ("integrate_atac", {"datasets": DONORS, "reference": "donor3"}, "called 'donor3'"),
        ("integrate_atac", {"datasets": f"{DATA}/atac/donor1.h5ad", "guide": True}, "no dataset has RNA"),
        ("integrate_atac", {"fragments": f"{DATA}/atac/cell_ranger/fragments.tsv.gz"}, "peaks and barcodes"),
        ("integrate_atac", {"samples": CELLS, "datasets": DONORS}, "leave out 'datasets'"),
        ("integrate_atac", {"atlas": "blood"}, "Add -p genome"),
        ("integrate_atac", {"condition_key": "state"}, "need a sample sheet"),
        ("build_atlas", STUDIES | {"header_line": "sample=2"}, "for header_line .* Did you mean 'samples'"),
        ("annotate_samples", {"decimal": ";"}, "no decimal mark called ';'"),
        ("integrate_atac", {"overwrite": "maybe"}, "overwrite must be True or False"),
    ],
)
def test_bad_input_fails_in_the_first_cell_and_writes_nothing(workflow, values, message):
    with pytest.raises((ValueError, OSError), match=message):
        run(workflow, only_checks=True, **values)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("workflow", ["build_atlas", "annotate_samples", "integrate_atac"])
def test_results_are_not_overwritten_unasked(workflow):
    Path("out").mkdir()
    Path("out/report.html").write_text("last week")
    with pytest.raises(FileExistsError, match="-p overwrite True"):
        run(workflow, only_checks=True, overwrite="false")
    assert report() == "last week"


def test_an_input_is_never_overwritten():
    shutil.copy(DATA / "atac/donor1.h5ad", "integrated.h5ad")
    with pytest.raises(ValueError, match="would replace the input"):
        run("integrate_atac", only_checks=True, datasets="integrated.h5ad", output_dir=".", overwrite=True)


def test_a_tiny_batch_fails_in_the_first_cell():
    ad.read_h5ad(DATA / "atac/donor1.h5ad")[:5].copy().write_h5ad("few.h5ad")
    with pytest.raises(ValueError, match="Batches need 21 cells.*'few'"):
        run("integrate_atac", method="epiconv", only_checks=True, datasets=f"{DONORS},few.h5ad")


def test_an_interrupted_write_leaves_no_file():
    def interrupted(path):
        path.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Results("out", {"a.tsv": "", "b.tsv": ""}).write({"a.tsv": pd.DataFrame({"x": [1]}), "b.tsv": interrupted})
    assert not list(Path("out").iterdir())


def test_paths_as_typed_at_a_shell():
    for name in ["a/outs/m.h5", "b/outs/m.h5", "x.v1.tsv.gz", "x.v2.tsv.gz", "cells, sorted [1].csv", "lr=1/m.h5"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    assert list(parameters.paths("*/outs/m.h5", "files")) == ["a", "b"]
    assert list(parameters.paths(["x.v1.tsv.gz", "x.v2.tsv.gz"], "files")) == ["x.v1", "x.v2"]
    assert parameters.paths("ill=b/outs, lr=1/m.h5", "files") == {"ill": Path("b/outs"), "m": Path("lr=1/m.h5")}
    assert parameters.one_path("cells, sorted [1].csv", "file") == Path("cells, sorted [1].csv")
    with pytest.raises(ValueError, match="twice"):
        parameters.paths("a/outs/m.h5,*/outs/m.h5", "files")


def test_the_command_line_takes_relative_paths_and_lists():
    for donor in ("donor1", "donor2"):
        shutil.copy(DATA / f"atac/{donor}.h5ad", f"{donor}.h5ad")
    unlabelled = ad.read_h5ad("donor2.h5ad")
    truth = unlabelled.obs.pop("cell_type")
    unlabelled.write_h5ad("donor2.h5ad")
    values = {"datasets": "old=donor1.h5ad,new=donor2.h5ad", "reference": "old", "label_key": "cell_type"}
    values |= {"guide": "yes", "umap": "false", "output_dir": "out"}
    options = [word for name, value in values.items() for word in ("-p", name, value)]
    command = [sys.executable, "-m", "papermill", WORKFLOWS / "integrate_atac.ipynb", "run.ipynb", *options]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-2000:]

    cells, adata = table("cells.tsv"), ad.read_h5ad("out/integrated.h5ad")
    assert list(adata.uns["integration"]["reference"]) == ["old"] and "X_umap" not in adata.obsm
    assert adata.uns["integration"]["options"]["guide"] == "X_guide"
    assert (cells.loc[truth.index, "cell_type_transferred"] == truth).mean() > 0.9
    assert not table("audit.tsv")["merged"].any()
    assert nbformat.read("run.ipynb", 4).metadata.papermill.exception is None


def test_a_tiny_sample_is_kept_and_flagged(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    folder = DATA / "atac/cell_ranger"
    barcodes = (folder / "barcodes.tsv").read_text().split()
    Path("few.txt").write_text("\n".join(barcodes[:8]))
    Path("many.txt").write_text("\n".join(barcodes[8:]))
    sheet = pd.DataFrame({"sample": ["few", "many"], "barcodes": ["few.txt", "many.txt"]})
    sheet.assign(fragments=folder / "fragments.tsv.gz", peaks=folder / "peaks.bed").to_csv("sheet.csv", index=False)
    run("integrate_atac", samples="sheet.csv", umap=False, audit=False)
    assert (table("cells.tsv")["sample"] == "few").sum() == 8 and "had under 21 good cells" in report()


def test_fragments_are_counted_and_dropped_cells_listed():
    folder = DATA / "atac/cell_ranger"
    barcodes = (folder / "barcodes.tsv").read_text().split()
    Path("barcodes.txt").write_text("\n".join([*barcodes, "EMPTY-1"]))
    files = {"fragments": f"{folder}/fragments.tsv.gz", "peaks": f"{folder}/peaks.bed", "barcodes": "barcodes.txt"}
    run("integrate_atac", umap=False, **files)
    assert list(table("cells.tsv").index) == barcodes and list(table("dropped_cells.tsv").index) == ["EMPTY-1"]
    assert "nothing is corrected" in report()


def write_study(folder):
    """Fragments of four donors with planted droplets, doublets and disease peaks, and an atlas that lacks type D."""
    rng, donors = np.random.default_rng(0), {"h1": 0.7, "h2": 0.1, "i1": 0.1, "i2": 0.1}
    types = {name: name for name in "ABCD"}
    cells = simulate.scatac(800, 2500, cell_types=types, batches=donors, depth=400, batch_effect=0.2, separation=1.5)
    rates, X = pd.DataFrame(np.asarray(cells.varm["rates"]), cells.var_names, list(types)), cells.X.toarray() > 0
    disease = rates.min(axis=1).nlargest(20).index
    X[np.ix_(cells.obs["batch"].isin(["i1", "i2"]), cells.var_names.isin(disease))] = False
    folder.mkdir()
    truth = {}
    for donor in donors:
        own, kinds = X[cells.obs["batch"] == donor], cells.obs["cell_type"][cells.obs["batch"] == donor]
        first, second = np.arange(len(own) // 15 * 2).reshape(2, -1)
        pairs = (own[first] | own[second])[kinds.array[first] != kinds.array[second]]
        own, kinds = own[2 * len(first) :], kinds.iloc[2 * len(first) :]  # a cell is in one droplet only
        empty = rng.random((200, cells.n_vars)) < 0.004
        obs = pd.DataFrame({"kind": [*kinds, *["doublet"] * len(pairs), *["empty"] * 200]}).rename(index="BC{}".format)
        sample = ad.AnnData(sparse.csr_matrix(np.vstack([own, pairs, empty])), obs, cells.var)
        simulate.write_fragments(sample, folder / f"{donor}.tsv")
        truth[donor] = obs["kind"]
    cells.var[["chrom", "start", "end"]].to_csv(folder / "peaks.bed", sep="\t", header=False, index=False)
    sheet = pd.DataFrame(
        {"sample": list(donors), "fragments": [f"{donor}.tsv" for donor in donors], "peaks": "peaks.bed"}
    )
    sheet.assign(state=["healthy", "healthy", "ill", "ill"], age=[30, 40, 50, 60]).to_csv(folder / "sheet.csv")

    genes = cells.var[["chrom", "start", "end"]].assign(gene=[f"G{i}" for i in range(cells.n_vars)], strand="+")
    genes.to_csv(folder / "genes.csv", index=False)
    samples = pd.DataFrame({"lineage": list("ABC") * 8, "platform": list("xy") * 12}).rename(index="s{}".format)
    expression = rates[samples["lineage"]].to_numpy() * rng.lognormal(0, 0.3, (len(genes), len(samples)))
    rna.Atlas.build(pd.DataFrame(expression, genes["gene"], samples.index), samples).save(folder / "atlas.h5ad")
    return pd.concat(truth), disease


def test_a_sample_sheet_leads_from_fragments_to_named_clusters(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # half of the time
    truth, disease = write_study(Path("study"))
    given = {"samples": "study/sheet.csv", "genes": "study/genes.csv", "atlas": "study", "condition_key": "state"}
    for mistake, message in [
        ({"cutoffs": "tss:4"}, "no metric"),
        ({"cutoffs": "share_in_blacklist:0.1"}, "only measured with blacklist"),
        ({"atlas_label": "linage"}, "Did you mean 'lineage'"),
        ({"condition_key": "age"}, "two replicates each"),
    ]:
        with pytest.raises(ValueError, match=message):
            run("integrate_atac", only_checks=True, **given | mistake)
    run("integrate_atac", umap=False, audit=False, cutoffs="nucleosome_signal:7", **given)

    cells = table("cells.tsv").set_index(["sample", "barcode"])
    reasons = table("dropped_cells.tsv").set_index("sample", append=True).swaplevel()["reason"]
    assert sorted([*cells.index, *reasons.index]) == sorted(truth.index)
    assert set(reasons[truth.index[truth == "empty"]]) == {"n_fragments"}
    right = truth[reasons.index[reasons == "doublet"]] == "doublet"
    assert right.mean() > 0.9 and right.sum() > 0.5 * (truth["h1"] == "doublet").sum()
    assert "Doublets were not looked for" in report()  # in the small samples
    expected = truth[truth.isin(list("ABCD"))].replace("D", "unknown")
    assert (cells["atlas_label"].reindex(expected.index) == expected).mean() > 0.9
    assert set(cells.loc["i1", "state"]) == {"ill"} and set(cells.loc["h2", "age"]) == {40}

    found = table("differences.tsv").query("p_adjusted < 0.05")
    assert found.index.isin(disease).mean() > 0.9 and disease.isin(found.index).mean() > 0.5
    assert ad.read_h5ad("out/gene_activity.h5ad").obs["atlas_label"].tolist() == cells["atlas_label"].tolist()
    assert "could not name" in report() and "<td>7</td>" in report()


def test_the_readers_options_reach_the_files_that_they_name():
    values, samples = rna.read(STUDIES["expression"]).dropna(), rna.read_samples(STUDIES["samples"])
    first, second = values.iloc[:, ::2], values.iloc[:, 1::2]
    with pd.ExcelWriter("book.xlsx") as book:
        first[:5].to_excel(book, sheet_name="pilot")
        first.to_excel(book, sheet_name="final")
    Path("plain.csv").write_text(second.assign(spare=1.5).to_csv(sep=";", decimal=","))
    tubes = samples.rename_axis("tube").reset_index().assign(sample=np.arange(len(samples))[::-1])
    Path("tubes.csv").write_text(tubes.to_csv(index=False))
    given = {
        "expression": "book.xlsx,plain.csv",
        "samples": "tubes.csv",
        "sample_column": "tube",
        "output_dir": "atlas",
    }
    with pytest.raises(ValueError, match='-p sheet "book=..."'):
        run("build_atlas", only_checks=True, **given)
    options = {"sheet": "book=final", "decimal": "plain=,,book=.", "columns": f"plain={','.join(second)}"}
    run("build_atlas", label="lineage", n_resamples=0, n_folds=0, **given, **options)
    ranks = rna.Atlas.load("atlas/atlas.h5ad").ranks
    np.testing.assert_allclose(ranks.loc[values.index, values.columns], rna.rank(values), atol=1e-6)

    Path("query.csv").write_text(f"gene,x,y,z\n{first.iloc[:, :3].to_csv()}")
    given = {"atlas": "atlas", "query": "query.csv", "samples": "tubes.csv", "sample_column": "tube"}
    run("annotate_samples", header_line=2, columns=",".join(first.columns[:2]), **given)
    assert list(table("annotations.tsv").index) == list(first.columns[:2])


def test_an_atlas_is_built_and_used_and_labels_stay_text():
    odd = {"B cell": "<b>B</b> $x^$", "T cell": "=1+1"}
    samples = rna.read_samples(STUDIES["samples"]).replace({"lineage": odd})
    samples.assign(use=np.where(samples["dataset"] == "study08", "no", "yes")).to_csv("samples.csv")
    files = {"expression": f"{DATA}/rna/datasets/*", "samples": "samples.csv"}
    run("build_atlas", label="lineage", keep="use:yes", n_resamples=5, n_folds=2, branch_by="arm", **files)
    atlas, held_out = rna.Atlas.load("out/atlas.h5ad"), table("held_out.tsv")
    assert set(atlas.samples.index) == set(held_out.index) == set(samples.index[samples["dataset"] != "study08"])
    assert (held_out["label"] == held_out["given"]).mean() > 0.8 and atlas.children
    assert "&lt;b&gt;B&lt;/b&gt;" in report() and "<b>" not in report()
    assert "'=1+1" in set(table("coordinates.tsv")["lineage"])

    Path("out").rename("atlas")
    rna.read(DATA / "rna/bulk_query.csv").T.to_csv("samples_in_rows.csv")
    run("annotate_samples", atlas="atlas", query="samples_in_rows.csv")
    truth = rna.read_samples(DATA / "rna/bulk_query_truth.tsv")["lineage"].replace(odd)
    assert rna.read_samples("out/annotations.tsv")["label"].to_dict() == truth.to_dict()
    assert "<b>" not in report()


def test_every_cell_is_accounted_for_pooled_or_not():
    cells = ad.read_h5ad(CELLS)[:200].copy()
    cells.X = cells.X.multiply(np.arange(200)[:, None] > 0).tocsr()  # the first cell is empty
    cells.obs["cluster"] = ["tiny"] * 3 + list(cells.obs["cluster"][3:])
    cells.write_h5ad("cells.h5ad")
    truth = cells.obs["lineage"].astype(str)
    rna.Atlas.build(rna.read(STUDIES["expression"]).dropna(), rna.read_samples(STUDIES["samples"])).save("atlas.h5ad")
    given = {"atlas": "atlas.h5ad", "query": "cells.h5ad", "label": "lineage"}

    run("annotate_samples", groupby="cluster", **given)
    assert list(table("cells.tsv")["label"]) == ["too few cells"] * 3 + list(truth[3:])

    run("annotate_samples", overwrite=True, **given)
    alone = table("annotations.tsv")
    assert (alone["label"] == truth).mean() > 0.8 and alone["label"].iloc[0] == "unknown"
    assert list(alone["PC1"].isna()) == [True] + [False] * 199
    assert not Path("out/cells.tsv").exists()


@pytest.mark.parametrize("typed", [{"output_dir": 2024_01_15}, {"label": 1.10}])
def test_a_name_that_papermill_turned_into_a_number_is_refused(typed):
    with pytest.raises(ValueError, match="-r instead of -p"):
        run("build_atlas", only_checks=True, **typed)
    assert not list(Path().iterdir())


def test_salmon_folders_probes_and_ids_beside_symbols_go_through_both_workflows():
    table = rna.read(STUDIES["expression"]).dropna()
    samples = rna.read_samples(STUDIES["samples"])
    reads, probes, both = (table.loc[:, samples["dataset"] == f"study0{number}"] for number in (2, 1, 4))
    shares = np.random.default_rng(0).integers(0, 5, len(table)) / 4  # The largest transcript would reorder the genes.
    for sample, counts in reads.items():
        Path("salmon", sample).mkdir(parents=True)
        tpm = pd.concat([(counts * shares).add_suffix("_a"), (counts * (1 - shares)).add_suffix("_b")])
        quant = pd.DataFrame({"Length": 9, "EffectiveLength": 8, "TPM": tpm, "NumReads": 7})
        quant.rename_axis("Name").to_csv(f"salmon/{sample}/quant.sf", sep="\t")
    pd.Series(tpm.index.str[:-2], tpm.index).to_csv("tx2gene.csv", header=False)
    probes.add_suffix("_at", axis=0).to_csv("array.csv")
    platform = pd.DataFrame({"ID": table.index + "_at", "GB_ACC": "X1", "Gene Symbol": table.index})
    platform.to_csv("GPL1.txt", sep="\t", index=False)
    both.reset_index(names="gene_name").rename(index="ENSG{:011}".format).to_csv("ids.csv", index_label="gene_id")
    rest = table.drop(columns=[*reads, *probes, *both])
    with h5py.File("rest.loom", "w") as file:
        file.update({"matrix": rest.to_numpy(), "row_attrs/Gene": list(rest.index), "col_attrs/CellID": list(rest)})

    files = {"expression": "salmon,array.csv,ids.csv,rest.loom", "gene_map": "salmon=tx2gene.csv,array=GPL1.txt"}
    run("build_atlas", label="lineage", n_resamples=0, n_folds=0, output_dir="atlas", **STUDIES | files)
    atlas = rna.Atlas.load("atlas/atlas.h5ad")
    np.testing.assert_allclose(atlas.ranks.loc[table.index, table.columns], rna.rank(table), atol=1e-6)

    for query, gene_map in {
        "salmon": "tx2gene.csv",
        "array.csv": "GPL1.txt",
        "ids.csv": None,
        "rest.loom": None,
    }.items():
        run("annotate_samples", atlas="atlas", query=query, gene_map=gene_map, overwrite=True)
        placed = pd.read_table("out/annotations.tsv", index_col=0)[["PC1", "PC2", "PC3"]]
        np.testing.assert_allclose(placed, atlas.project(table[placed.index]).iloc[:, :3], atol=1e-4)


def test_a_saved_atlas_called_blood_comes_before_the_ready_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("blood").mkdir()
    assert atlas_path("blood") is None and atlas_path(None) is None
    Path("blood/atlas.h5ad").touch()
    assert atlas_path("blood") == Path("blood/atlas.h5ad")
    with pytest.raises(FileNotFoundError, match="atlas: there is no file or folder 'marrow'"):
        atlas_path("marrow")
