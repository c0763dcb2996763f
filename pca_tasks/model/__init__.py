"""A fitted model: scoring with it, saving it, and taking it elsewhere."""

from pca_tasks.model.model import Model, Monitor

__all__ = ["Model", "Monitor"]
