"""A fitted model: scoring with it, saving it, and taking it elsewhere."""

from pca_tasks.model.model import GroupedModel, Model

__all__ = ["GroupedModel", "Model"]
