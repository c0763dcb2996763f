"""Estimators: the passes over the rows that a fit makes, and what each costs in memory."""
