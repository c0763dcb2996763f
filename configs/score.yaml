# yaml-language-server: $schema=schema.json
# Scoring a batch with the latest model of wine.yaml, which must have run first.
model: ../pca-output/wine
input:
  path: data/wine.csv # the day's batch could be data/batches/{as_of:%Y-%m-%d}/
  keep: [cultivar]
monitor:
  on_drift: fail # keep the evidence, leave latest alone, and exit with status 3
output:
  path: ../pca-output/score
