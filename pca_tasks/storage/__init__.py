"""Locations, the stores that hold files, and JSON documents."""
