"""Running passes over a dataset with Dask, on local threads or a cluster, within limits."""
