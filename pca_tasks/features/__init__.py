"""From the columns of a table to the features that are analysed."""
