"""A skewed table, and its transforms as one writes them in pandas."""

import numpy as np

from tests.support import low_rank

COLUMNS = {"x0": "log", "x1": "log1p", "x3": "sqrt", "x4": "asinh"}
TRANSFORMS = [
    {"columns": COLUMNS},
    {"rows": "snv"},
    {"rows": "l2"},
    {"columns": COLUMNS, "rows": "snv"},
]
FUNCTIONS = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt, "asinh": np.arcsinh}


def skewed(n_rows=120):
    frame = low_rank(n_rows)
    return np.exp((frame - frame.mean()) / frame.std())


def prepared(frame, transform):
    columns = transform.get("columns", {})
    frame = frame.assign(**{name: FUNCTIONS[how](frame[name]) for name, how in columns.items()})
    if transform.get("rows") == "snv":
        return frame.sub(frame.mean(axis=1), axis=0).div(frame.std(axis=1), axis=0)
    if transform.get("rows") == "l2":
        return frame.div(np.sqrt((frame**2).sum(axis=1)), axis=0)
    return frame
