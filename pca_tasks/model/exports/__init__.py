"""A model as SQL, and as a scikit-learn transformer."""

from pca_tasks.model.exports.sql import to_sql
from pca_tasks.model.exports.transformer import to_sklearn

__all__ = ["to_sklearn", "to_sql"]
