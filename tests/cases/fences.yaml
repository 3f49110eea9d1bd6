# The detectors with fitted or fixed bounds.
- name: quartiles use linear interpolation
  x: 1 2 3 4 5 9
  rules: [{detector: iqr}]
  flagged: [6]
  audit: [{row: 6, value: 9, lower: -1.5, upper: 8.5, score: 1.7, action: keep, reason: Test.}]
  identical: true
- name: zscore flags and caps with the same sigma
  x: -1.00 1.00 -1.00 1.00 -1.00 1.00 -1.00 1.00 -1.00 1.00 12.00
  rules: [{detector: zscore, action: cap}]
  audit: [{row: 11, score: 3.048, upper: 11.8282, new_value: 11.82}]
  cleaned: {x: -1.00 1.00 -1.00 1.00 -1.00 1.00 -1.00 1.00 -1.00 1.00 11.82}
- name: zscore reports eight values as unjudged
  x: 50 51 52 53 54 55 56 1000000000
  rules: [{detector: zscore}]
  exit: 1
  error: [modified_zscore]
- name: modified_zscore flags an outlier that is masked under zscore
  x: 50 51 52 53 54 55 56 1000000000
  rules: [{detector: modified_zscore}]
  flagged: [8]
  audit: [{lower: 43.1219, upper: 63.8781}]
- name: infinity is flagged and excluded from the fit
  x: 2 4 6 8 inf
  rules: [{detector: iqr}]
  flagged: [5]
  audit: [{lower: -1, upper: 11}]
- name: percentile excludes missing values
  x: 1.0 2.0 3.0 4.0 5.0 6.0 7.0 8.0 9.0 705.0 _ _
  rules: [{detector: percentile, upper: 92%, action: cap}]
  cleaned: {x: 1.0 2.0 3.0 4.0 5.0 6.0 7.0 8.0 9.0 203.8 _ _}
- name: a value on the bound is not flagged
  x: 0 120 121
  rules: [{detector: range, min: 0, max: 120}]
  flagged: [3]
- name: a value on a fence computed as 9.099999999999998 is not flagged
  x: 2.7*3 3.5*2 4.3*2 9.1 9.2
  rules: [{detector: iqr, threshold: 3, action: cap}]
  flagged: [9]
  cleaned: {x: 2.7*3 3.5*2 4.3*2 9.1 9.1}
- name: sentinels are compared as numbers
  x: -200 -200.0 -2e2 2.5
  rules: [{detector: sentinel, values: [-200], action: set_null}]
  cleaned: {x: _*3 2.5}
- name: the largest floats are capped
  x: 1 2 3 4 1e308 -1e308
  rules: [{detector: iqr, action: cap}]
  cleaned: {x: 1 2 3 4 7 -2}
- name: the largest floats do not overflow zscore
  x: 1*10 2*10 1.7e308
  rules: [{detector: zscore}]
  flagged: [21]
  audit: [{score: 4.4721}]
- name: infinity is not flagged on an unbounded side
  x: 1 inf -inf
  rules: [{detector: range, min: 0}]
  flagged: [3]
- name: scale log reports bounds in column units and leaves zero unjudged
  x: 1 10 100 1000 1e9 0
  rules: [{detector: iqr, scale: log}]
  flagged: [5]
  audit: [{lower: 0.01, upper: 1000000, score: 3}]
  unjudged: 1
- name: side restricts flags to one side
  x: -90 1 2 3 4 90
  rules: [{detector: iqr, side: lower}]
  flagged: [1]
  audit: [{upper: ""}]
- name: two values are too few to fit
  x: 1 2
  rules: [{detector: iqr}]
  exit: 1
  error: [3 or more values]
- name: a max without a time includes its whole day
  x: 2024-12-31T23:30 2025-01-01T00:00
  rules: [{detector: range, max: 2024-12-31, action: cap}]
  cleaned: {x: 2024-12-31T23:30 2024-12-31T23:59}
- name: a max accepts the last representable date
  x: "9999-12-31T23:59:59"
  rules: [{detector: range, max: 9999-12-31}]
  flagged: []
- name: a sentinel can be a date
  x: 2024-01-01 9999-12-31
  rules: [{detector: sentinel, values: [9999-12-31], action: set_null}]
  cleaned: {x: 2024-01-01 _}
