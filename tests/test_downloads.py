"""Downloads from a server on this machine, and the cache of built results. No test asks for a public address."""

import hashlib
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pandas as pd
import pytest

from atlas_notebooks import datasets
from atlas_notebooks.common.exceptions import AtlasNotebooksWarning
from atlas_notebooks.datasets import cache, downloads

CONTENT = {"a.txt": b"first\n" * 1000, "b.txt": b"second\n" * 1000, "c.txt": b"third\n" * 1000}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A server whose files replace the public ones. `faults` says what goes wrong with which."""
    site = SimpleNamespace(asked=[], faults={}, folder=tmp_path / "downloads")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path[1:]
            site.asked.append(name)
            body, fault = CONTENT[name], site.faults.get(name)
            if fault != "no answer":
                self.send_response(404 if fault == "missing" else 200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write({"cut": body[:2000], "wrong": body.upper()}.get(fault, body))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        site.url = f"http://127.0.0.1:{server.server_port}"
        rows = [[name, len(b), hashlib.sha256(b).hexdigest(), f"{site.url}/{name}"] for name, b in CONTENT.items()]
        table = pd.DataFrame(rows, ["toy"] * 3, ["file", "bytes", "sha256", "url"])
        monkeypatch.setattr(downloads, "files", lambda: table)
        monkeypatch.setenv("ATLAS_NOTEBOOKS_DATA", str(site.folder))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield site
        server.shutdown()


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_files_are_downloaded_once_with_a_progress_bar(site, capsys):
    assert not datasets.is_downloaded("toy") and site.asked == [] and not site.folder.exists()
    paths = datasets.fetch("toy")
    assert datasets.is_downloaded("toy")
    assert held(site.folder) == CONTENT and paths == [site.folder / name for name in CONTENT]
    assert "Downloading" in capsys.readouterr().err
    assert datasets.fetch(["toy"]) == paths and site.asked == list(CONTENT)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("fault", ["missing", "cut", "wrong", "no answer"])
def test_a_bad_download_leaves_nothing_and_says_what_to_put_where(site, fault):
    site.faults["b.txt"] = fault
    with pytest.raises(datasets.DownloadError) as error:
        datasets.fetch("toy")
    assert held(site.folder) == {"a.txt": CONTENT["a.txt"]}
    message = str(error.value)
    assert str(site.folder) in message and "a.txt" not in message
    assert all(f"{name}  from  {site.url}/{name}" in message for name in ["b.txt", "c.txt"])

    site.faults.clear()
    datasets.fetch("toy")
    assert held(site.folder) == CONTENT and site.asked.count("a.txt") == 1


def test_a_damaged_file_is_never_used_and_is_replaced_only_by_a_right_one(site):
    datasets.fetch("toy")
    (site.folder / "a.txt").write_bytes(b"damaged")
    site.faults["a.txt"] = "wrong"
    with pytest.raises(datasets.DownloadError, match="other bytes.*copy that is there is damaged"):
        datasets.fetch("toy")
    assert held(site.folder) == CONTENT | {"a.txt": b"damaged"}
    site.faults.clear()
    datasets.fetch("toy")
    assert held(site.folder) == CONTENT


def test_a_folder_that_cannot_be_made_and_an_unknown_set(site):
    site.folder.write_text("a file in the way")
    with pytest.raises(datasets.DownloadError, match="set ATLAS_NOTEBOOKS_DATA"):
        datasets.fetch("toy")
    with pytest.raises(ValueError, match="Did you mean 'toy'"):
        datasets.fetch("toys")
    assert site.asked == []


def test_importing_and_listing_open_no_connection():
    code = """
import sys
def refuse(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event
sys.addaudithook(refuse)
from atlas_notebooks import datasets
[getattr(datasets, name) for name in datasets.__all__], datasets.studies(), datasets.cell_ontology()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_file_is_pinned_and_credited():
    files, studies = datasets.files(), datasets.studies()
    assert files.url.str.match(r"https://[^/]+/[^/]+/[^/]+/[0-9a-f]{40}/").all()
    assert files.sha256.str.fullmatch("[0-9a-f]{64}").all() and files.file.is_unique
    assert set(studies.index) == set(files.index)
    assert studies[["study", "host", "host_licence"]].notna().all(axis=None)


def test_built_results_are_kept_and_built_again_if_damaged(tmp_path, monkeypatch):
    builds = []

    def result():
        return cache.cached("n.txt", lambda: builds.append(1) or 7, lambda n, path: path.write_text(str(n)), load)

    def load(path):
        return int(path.read_text())

    monkeypatch.setenv("ATLAS_NOTEBOOKS_BUILT", str(tmp_path))
    assert (result(), result(), len(builds)) == (7, 7, 1)
    (tmp_path / "n.txt").write_text("damaged")
    assert (result(), result(), len(builds)) == (7, 7, 2)

    monkeypatch.setenv("ATLAS_NOTEBOOKS_BUILT", str(tmp_path / "n.txt" / "no folder"))
    with pytest.warns(AtlasNotebooksWarning, match="Set ATLAS_NOTEBOOKS_BUILT"):
        assert result() == 7
