# Boundary values and degenerate tables.
- name: a one-sided cap replaces only the infinity on its side
  x: -inf 1 2 3 4 5 inf
  rules:
  - {detector: iqr, side: lower, action: cap}
  cleaned:
    x: [-1, 1, 2, 3, 4, 5, inf]
- name: values near the largest float do not overflow
  x: 1e308 1.1e308 1.2e308 -1e308 1.3e308 1.15e308
  rules:
  - {detector: mad}
  flagged: [4]
- name: values near the smallest float do not underflow
  x: 1e-300 2e-300 3e-300 4e-300 5e-300 6e-300 7e-300 2e-300 3e-300 4e-300 5e-300
    9e-298
  rules:
  - {detector: zscore}
  flagged: [12]
- name: an imputed mean excludes infinity
  x: 1 2 _ 3 inf
  rules:
  - {detector: missing, action: impute, with: mean}
  cleaned: {x: 1 2 2 3 inf}
- name: a typo among constant negative values is flagged
  x: -5*20 -500 -5.01
  rules:
  - {detector: iqr}
  flagged: [21]
- name: a spike among zeros is imputed from its window
  x: 0*10 500 0*10
  rules:
  - {detector: hampel, action: impute}
  cleaned: {x: 0*21}
- name: a cap after log is not rounded to integers
  x: 1 10 1000
  rules:
  - {action: log}
  - {detector: range, max: 2.5, action: cap}
  cleaned:
    x: [0, 2.302585, 2.5]
- name: a fit accepts a table whose rows are all dropped
  x: 1 2 3
  rules:
  - {detector: range, min: 5, action: drop}
  - {detector: iqr}
  output: 'id,x

    '
- name: long integers are unchanged by a cap in another row
  x: 9007199254740993 9007199254740995 5
  rules:
  - {detector: range, min: 10, action: cap}
  cleaned: {x: 9007199254740993 9007199254740995 10}
