"""Helpers for the tests of text tables."""

import pickle


def batches(table, request):
    return [b for piece in pickle.loads(pickle.dumps(table.pieces)) for b in piece.read(request)]


def long_table(middle, header="a,b", row="{}.5,{}"):
    """600 rows with `middle` among them, on line 302."""
    rows = [row.format(i % 7, i % 11) for i in range(600)]
    return "\n".join([header, *rows[:300], middle, *rows[300:]]) + "\n"
