import dask.system
import pytest
from threadpoolctl import threadpool_limits

from pca_tasks.compute.machine import (
    _blas,
    allowed_threads,
    blas_threads,
    core_limits,
    memory_limits,
)
from pca_tasks.config import ComputeConfig


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"memory.max": "5\n"}, [5]),
        ("0::/a.slice/b", {"a.slice/memory.max": "7", "a.slice/b/memory.max": "max"}, [7]),
        ("0::/a", {"a/memory.high": "6", "other/memory.max": "1"}, [6]),
        ("4:cpu:/x\n3:memory:/slurm/job", {"memory/slurm/job/memory.limit_in_bytes": "8"}, [8]),
        ("3:memory:/docker/unmounted", {"memory/memory.limit_in_bytes": "9"}, [9]),
    ],
    ids=["container", "systemd", "throttled", "slurm", "old container"],
)
def test_the_limits_of_the_own_control_group_are_found(tmp_path, membership, files, expected):
    assert list(memory_limits(tmp_path)) == []
    assert list(memory_limits(machine(tmp_path, membership, files))) == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/a.slice/b", {"a.slice/cpu.max": "50 100", "a.slice/b/cpu.max": "max 100"}, [1]),
        ("2:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, [3]),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
    ids=["container", "systemd", "old container", "unlimited"],
)
def test_a_quota_of_processor_time_counts_as_cores(tmp_path, membership, files, expected):
    assert list(core_limits(machine(tmp_path, membership, files))) == expected


def test_the_cores_are_no_more_than_dask_counts():
    assert 1 <= allowed_threads(ComputeConfig()) <= dask.system.CPU_COUNT


def machine(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_blas_never_gets_more_threads_than_its_caller_allows():
    with threadpool_limits(1, "blas"), blas_threads(4), blas_threads(2):
        assert {pool["num_threads"] for pool in _blas().info()} == {1}
