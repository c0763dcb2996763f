"""A scikit-learn estimator."""
