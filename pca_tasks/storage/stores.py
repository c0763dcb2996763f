"""The one place that decides what kind of store a location is in."""

from pca_tasks.storage.local import LocalStore
from pca_tasks.storage.locations import is_url, split
from pca_tasks.storage.remote import ObjectStore, RemoteStore, S3Store, WebStore
from pca_tasks.storage.store import Store

_LOCAL, _OTHER = LocalStore(), RemoteStore()
_BY_PROTOCOL: dict[str, Store] = {
    **dict.fromkeys(("s3", "s3a"), S3Store()),
    **dict.fromkeys(("gs", "gcs", "az", "abfs", "abfss"), ObjectStore()),
    **dict.fromkeys(("http", "https"), WebStore()),
}


def store_of(location: str) -> Store:
    if not is_url(location):
        return _LOCAL
    return _BY_PROTOCOL.get(split(location).scheme.removesuffix("://"), _OTHER)
