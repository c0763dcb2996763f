"""The `pca-tasks` command."""

from pca_tasks.cli.commands import main

__all__ = ["main"]
