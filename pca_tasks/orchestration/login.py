"""The login of the Prefect servers that we start."""

import secrets
from pathlib import Path

from filelock import FileLock

from pca_tasks.storage.locations import storage_errors

SERVER_LOGIN = "PREFECT_SERVER_API_AUTH_STRING"
CLIENT_LOGIN = "PREFECT_API_AUTH_STRING"


def login_file(home: Path) -> Path:
    return home / "pca-tasks-login"


def stored_login(home: Path) -> str:
    """USER:PASSWORD, made on first use and readable by its owner alone."""
    path = login_file(home)
    with storage_errors("write", str(path)):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            path.touch(mode=0o600)
            path.chmod(0o600)  # a copy or a restored backup may have lost it
            if not path.read_text().strip():
                path.write_text(f"admin:{secrets.token_urlsafe(24)}\n")
            return path.read_text().strip()
