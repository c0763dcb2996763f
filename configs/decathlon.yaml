# yaml-language-server: $schema=schema.json
# Explaining a small table: rotated loadings, supplementary columns and each row's diagnostics.
input:
  path: data/decathlon.csv
  keep: [athlete, Competition]
  supplementary: [Rank, Points] # related to the components without shaping them
select:
  k: 4
rotate:
  method: varimax
project:
  diagnostics: true # T2, SPE, cos2 and alarms
report:
  label: athlete
  color: Competition
output:
  path: ../pca-output/decathlon
