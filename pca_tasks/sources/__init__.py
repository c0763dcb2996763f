"""Files and frames in, blocks of numbers out."""
