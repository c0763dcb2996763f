# yaml-language-server: $schema=schema.json
# Two later days of the plant, with a fault in the reactor's cooling water after eight hours.
# plant.yaml must have run first.
model: ../pca-output/plant
input:
  path: data/plant/fault04.parquet
output:
  path: ../pca-output/plant-watch
