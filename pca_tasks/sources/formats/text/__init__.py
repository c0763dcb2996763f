"""Delimited text tables.

`inspection` has `detection` find the body of the table and explain the lines around it, and
returns `pieces`. A piece takes whole rows from the `source` and hands them to the `decoder`, which
calls the `parser`. A line that neither can read is explained by `strays`.
"""
