# yaml-language-server: $schema=schema.json
# Sentence embeddings cut from 384 numbers to 64, for a vector index.
input:
  path: data/sentences.parquet # a list column gives one feature for each element
standardize:
  scale: false # the elements share one unit, and their variances mean something
select:
  k: 64
project:
  vector: embedding # one list column, in place of PC1 to PC64
  normalize: true # unit rows, so that a dot product ranks by cosine
  dtype: float32
output:
  path: ../pca-output/embeddings
