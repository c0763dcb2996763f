# yaml-language-server: $schema=schema.json
# A table with holes. Dropping incomplete rows, the default, would lose 27% of these.
input:
  path: data/airquality.csv
  features: [Ozone, Solar.R, Wind, Temp]
  keep: [Month, Day]
missing:
  method: em # or mean, or pairwise
select:
  threshold: 0.8 # the fewest components that explain this share
output:
  path: ../pca-output/airquality
