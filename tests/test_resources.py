"""The limits of a container or a cluster job are respected."""

import os
import subprocess
import sys

import pytest

from atlas_notebooks.common import resources
from atlas_notebooks.common.checks import require_memory

MB = 2**20
GROUPS = {
    "version 2, limited above the process's own group": (
        "0::/job/step",
        {
            "job/memory.max": 300 * MB,
            "job/memory.stat": f"anon {100 * MB}\nfile {190 * MB}",
            "job/cpu.max": "150000 100000",
            "job/step/memory.max": "max",
            "job/step/cpu.max": "max 100000",
        },
    ),
    "version 1 in a container, which sees its own group as the root": (
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        {
            "memory/memory.limit_in_bytes": 300 * MB,
            "memory/memory.stat": f"total_rss {100 * MB}\ntotal_cache {190 * MB}",
            "cpu,cpuacct/cpu.cfs_quota_us": 150_000,
            "cpu,cpuacct/cpu.cfs_period_us": 100_000,
        },
    ),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_control_groups(kind, tmp_path, monkeypatch):
    membership, files = GROUPS[kind]
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_GROUPS", tmp_path)
    assert resources.free_memory() == 200 * MB and resources.core_limit() == 2
    with pytest.raises(MemoryError, match="0.2 GB is free"):
        require_memory(250 * MB, job="This", remedy="")


def test_slurm(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert resources.free_memory() < 100 * MB and resources.core_limit() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_an_address_space_limit():
    code = "from atlas_notebooks.common.resources import free_memory; print(free_memory())"
    free = subprocess.check_output(["sh", "-c", 'ulimit -v 500000; exec "$0" -c "$1"', sys.executable, code])
    assert 0 < int(free) < 500_000 * 1024


def test_kernels_run_where_numba_has_no_folder_for_its_cache(tmp_path):
    (tmp_path / "toy.py").write_text(
        "from atlas_notebooks.numerics.compiling import kernel\n@kernel\ndef f(): return 7"
    )
    (blocked := tmp_path / "__pycache__").touch()  # a file in a folder's place stops even root
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    command = [sys.executable, "-c", "import toy; print(toy.f())"]
    assert subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip() == "7"
