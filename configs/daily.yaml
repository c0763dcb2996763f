# yaml-language-server: $schema=schema.json
# A scheduled refit: pca-tasks serve configs/daily.yaml
# Each run reads only new and changed files, and keeps the signs of the run before it.
input:
  path: data/wine.csv
  # With folders such as data/readings/date=2025-01-31/, a rolling fit is:
  # path: data/readings/
  # window: {column: date, days: 30}
select:
  k: 3
project:
  enabled: false # only the model; scoring jobs apply it
output:
  path: ../pca-output/daily
  keep_runs: 30
schedule:
  cron: "30 2 * * *"
  timezone: Europe/Paris
  lag: 1d # at 02:30, the last whole day is yesterday
