# yaml-language-server: $schema=schema.json
# One model for each cultivar, from one read of the table.
input:
  path: data/wine.csv
  group_by: [cultivar]
select:
  threshold: 0.8 # each group keeps as many components as it needs for this
output:
  path: ../pca-output/cultivars
