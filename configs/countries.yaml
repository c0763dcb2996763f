# yaml-language-server: $schema=schema.json
# A skewed table done right. Populations and economies differ by factors of thousands, so as they
# stand, a few giants would decide the components. Logs compare the countries by ratios instead.
input:
  path: data/countries.csv # its first column names the rows, so the scores keep it
transform:
  columns: # the model remembers these, and applies them to every batch that it scores
    population: log
    gdp: log
    infant_mortality: log # a column with zeros takes log1p, and one with negative values asinh
select:
  k: 2
report:
  color: continent
output:
  path: ../pca-output/countries
