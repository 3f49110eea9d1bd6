# The actions that transform a whole column.
- name: log transforms the whole column
  x: 1 10 100 _
  rules: [{action: log}]
  cleaned: {x: [0, 2.302585, 4.60517, ""]}
  audit: [{row: "", action: log}]
- name: log of zero is an error
  x: 10 0 5
  rules: [{action: log}]
  exit: 2
  error: [line 3, log1p]
- name: box_cox keeps large values distinct
  x: 8100000 8200000 8250000 8300000 8400000 8500000 9600000
  rules: [{action: box_cox}]
  cleaned: {x: [-1.4858, -0.7401, -0.4319, -0.1600, 0.2926, 0.6467, 1.8785]}
- name: into adds one column per input, which later rules can read
  files: {in.csv: "a,b\n1,1\n100,1\n"}
  rules:
    - {columns: [a, b], action: log, into: "ln_{column}"}
    - {column: ln_a, detector: range, max: 2, action: cap}
  cleaned: {a: 1 100, ln_a: [0, 2], ln_b: [0, 0]}
- name: the audit lists a transform before the flags of its detector
  x: 1 2 3 4 90
  rules: [{detector: iqr, action: log1p}]
  audit: [{row: "", note: '{"count": 5}'}, {row: 5, value: 90, new_value: 4.51086}]
  printed: [whole column, keep]
- name: log ignores a dropped zero
  x: 0 1
  rules: [{detector: range, min: 1, action: drop}, {action: log}]
  cleaned: {x: [0]}
- name: the error for a negative value names an alternative transform
  x: 3 -5
  rules: [{action: log1p}]
  exit: 2
  error: [line 3, yeo_johnson]
- name: a transform rejects infinity
  x: 3 inf
  rules: [{action: log}]
  exit: 2
  error: [line 3, infinite]
- name: a transform rejects an overflowing result
  x: -1.7e308 1.7e308 0 1
  rules: [{action: yeo_johnson}]
  exit: 2
  error: [too wide]
- name: a constant column has no lambda
  x: 5*9
  rules: [{action: box_cox}]
  exit: 2
  error: [not all the same]
- name: a transform rejects where
  x: 1 2
  rules: [{action: log, where: x > 1}]
  exit: 2
  error: [whole column]
- name: totals are computed before the transform
  x: 1 10 100 1000
  rules: [{action: log}, {detector: range, max: 5, action: drop}]
  summary: {columns: {x: {total_before: 1111, total_after: 111}}}
- name: a derived total reflects the edits of an untransformed column
  files: {in.csv: "price,count\n1,2\n100,3\n"}
  extra: {derive: {amount: price * count, taxed: amount * 2}}
  rules:
    - {column: count, action: log}
    - {column: price, detector: range, max: 10, action: cap}
    - {column: count, detector: range, max: 1, action: cap}
  summary: {columns: {amount: {total_before: 302, total_after: 32}, taxed: {total_after: 64}}}
- name: a transform of one factor does not hide a cap of the other from a check
  files: {in.csv: "price,count\n1,2\n100,3\n"}
  extra: {derive: {amount: price * count}, checks: {max_total_change: {amount: 2%}}}
  rules: [{column: count, action: log}, {column: price, detector: range, max: 10, action: cap}]
  exit: 1
  error: [from 302 to 32]
