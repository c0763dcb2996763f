"""The keys of settings that are given by column: names, or patterns such as `sensor_*`."""

from fnmatch import fnmatchcase


def fits(key: str, feature: str) -> bool:
    """Whether a name or pattern stands for a feature, or for the list column that holds it."""
    key, name = key.strip().casefold(), feature.casefold()
    names = (name, name.rpartition("[")[0] or name) if name.endswith("]") else (name,)
    return any(key == name or fnmatchcase(name, key) for name in names)


def specificity(key: str, feature: str) -> int:
    """Of a key that fits: the feature's own name counts most, and then the longest pattern."""
    is_name = key.strip().casefold() == feature.casefold()
    return 2**20 + (key == feature) if is_name else len(key.replace("*", ""))
