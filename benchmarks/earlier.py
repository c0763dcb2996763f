"""An earlier commit of this package, to be timed beside the present one."""

import compileall
import os
import subprocess
import zipfile
from io import BytesIO
from pathlib import Path

_ROOT = Path(__file__).parent.parent


def environment_for(commit: str, data: Path) -> dict[str, str]:
    """Variables under which `pca-tasks` runs that commit's code, with today's libraries."""
    name = (
        _git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}").decode().strip()
    )
    folder = data / "commits" / name
    zipfile.ZipFile(BytesIO(_git("archive", "--format=zip", name, "pca_tasks"))).extractall(folder)
    # Neither side should be timed while Python compiles it.
    for package in (folder, _ROOT / "pca_tasks"):
        compileall.compile_dir(package, quiet=1)
    return {**os.environ, "PYTHONPATH": str(folder)}


def _git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=_ROOT, stdout=subprocess.PIPE, check=True).stdout
