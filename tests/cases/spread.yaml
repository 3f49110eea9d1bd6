# Columns with zero or negligible spread.
- name: zero MAD flags only the outlier
  x: 20*12 19 21 22 900
  rules: [{detector: modified_zscore}]
  flagged: [16]
- name: zero IQR accepts the nonzero values of a sparse column
  x: 0*17 12 15 18
  rules: [{detector: iqr, action: drop}]
  identical: true
- name: a rare binary label is not flagged
  x: 0*40 1*2
  rules: [{detector: iqr, action: cap}]
  identical: true
- name: a typo among constant prices is flagged
  x: 2.95*30 295.00
  rules: [{detector: mad}]
  flagged: [31]
- name: a low typo and a typo among zeros are flagged
  files: {in.csv: "a,b\n100,0\n100,0\n100,0\n100,0\n100,0\n1,0\n100,5000\n"}
  rules: [{columns: [a, b], detector: iqr}]
  flagged: [6, 7]
- name: a one-cent difference among constant prices is not flagged
  x: 2.95*30 2.96
  rules: [{detector: mad}]
  flagged: []
- name: rounding error does not count as spread
  x: 0.3*19 0.30000000000000004
  rules: [{detector: zscore}]
  flagged: []
- name: a percentile cap does not make a sparse column constant
  x: 0*199 40
  extra: {checks: {max_unjudged: 100%}}
  rules: [{detector: percentile, upper: 99%, action: cap}]
  identical: true
  unjudged: 200
- name: a percentile cap rounded inward from 0.7 does not make a column constant
  x: 0*30 1
  extra: {checks: {max_unjudged: 100%}}
  rules: [{detector: percentile, upper: 99%, action: cap}]
  identical: true
  unjudged: 31
- name: the rounded percentile cap check applies to both sides
  x: 5*30 4
  rules: [{detector: percentile, lower: 1%, action: cap}]
  exit: 1
  error: [make the column constant]
- name: the fallback MAD is the median nonzero deviation
  x: 20*12 19 21 22 900
  rules: [{detector: mad}]
  audit: [{lower: 12.2165, upper: 27.7835}]
- name: min_spread is in column units
  x: 100*12 101 110
  rules: [{detector: iqr, min_spread: 2}]
  flagged: [14]
  audit: [{upper: 103}]
- name: min_spread can be a percentage of the center
  x: 100*12 101 110
  rules: [{detector: iqr, min_spread: 1%}]
  audit: [{row: 14, upper: 101.5}]
- name: a min_spread percentage is a factor under scale log
  x: 100*12 120 122
  rules: [{detector: iqr, threshold: 2, scale: log, min_spread: 10%}]
  audit: [{row: 14, upper: 121}]
- name: a score column contains no infinity
  x: 0*9 5
  rules: [{detector: iqr, score_column: s}]
  cleaned: {s: 0*9 1000000000000000}
- name: gesd flags a typo but not a one-cent difference among constant prices
  x: 2.95*30 2.96 2.94 2.96 295.00
  rules: [{detector: gesd, action: cap}]
  flagged: [34]
  audit: [{lower: 2.94, upper: 2.96}]
- name: gesd accepts the nonzero values of a sparse column
  x: 0*30 12 15 18
  rules: [{detector: gesd, action: drop}]
  identical: true
- name: gesd flags a single nonzero value among zeros
  x: 0*30 5000
  rules: [{detector: gesd}]
  flagged: [31]
