# yaml-language-server: $schema=schema.json
# A first job: 13 measurements of 178 wines. Paths are relative to this file.
input:
  path: data/wine.csv # a file, folder, glob or URL, or a list of them
  keep: [cultivar] # copied to the scores unchanged
select:
  rule: kaiser # or variance with a threshold, or a fixed k
report:
  color: cultivar
output:
  path: ../pca-output/wine
