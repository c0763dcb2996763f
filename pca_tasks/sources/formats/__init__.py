"""The formats of files. Each turns a file into a `Table`: its columns, and pieces to read."""
