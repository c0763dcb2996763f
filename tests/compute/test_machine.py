import pytest
from threadpoolctl import threadpool_limits

from pca_tasks.compute.machine import _blas, blas_threads, cgroup_limits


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
    assert list(cgroup_limits(tmp_path)) == []
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroup_limits(tmp_path)) == expected


def test_blas_never_gets_more_threads_than_its_caller_allows():
    with threadpool_limits(1, "blas"), blas_threads(4), blas_threads(2):
        assert {pool["num_threads"] for pool in _blas().info()} == {1}
