"""Locations, local and remote files, locks and JSON documents."""
