"""A run for people to read: the HTML page, and tables for a spreadsheet."""

from pca_tasks.report.page import render

__all__ = ["render"]
