# yaml-language-server: $schema=schema.json
# A model of a healthy chemical plant: 52 sensors, read every three minutes for a day.
input:
  path: data/plant/train.parquet
  time: time # dates the rows, here and in every batch that the model scores
output:
  path: ../pca-output/plant
