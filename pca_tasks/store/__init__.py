"""Output folders: runs, their artifacts, publishing, and saved summaries."""
