# Conditions and derived columns.
- name: a condition cannot read a file
  x: 1 2 3
  rules: [{detector: iqr, where: "x IN (SELECT x FROM read_csv('in.csv'))"}]
  exit: 2
- name: a derived column reflects edits and is never written
  files: {in.csv: "price,count\n1,2\n100,3\n"}
  extra: {derive: {amount: price * count}}
  rules: [{column: price, detector: range, max: 10, action: cap}, {column: amount, detector: range, max: 25}]
  audit: [{column: price}, {column: amount, value: 30}]
  output: "price,count\n1,2\n10,3\n"
  summary: {columns: {amount: {total_before: 302, total_after: 32}}}
- name: a derived value on a bound is not flagged
  x: 1.1 1.2
  extra: {derive: {thrice: 3 * x}}
  rules: [{column: thrice, detector: range, max: 3.3}]
  flagged: [2]
- name: a nonfinite derived value is missing
  x: 0 1
  extra: {derive: {inverse: 1 / x}}
  rules: [{column: inverse, detector: range, max: 5}]
  summary: {rules: [{missing: 1, flagged: 0}]}
- name: a derived column cannot be edited
  x: 1 2
  extra: {derive: {twice: 2 * x}}
  rules: [{column: twice, detector: range, max: 1, action: cap}]
  exit: 2
  error: [is derived]
- name: a derived column can reference only earlier derived columns
  x: 1 2
  extra: {derive: {a: b + 1, b: x}}
  rules: [{column: a, detector: iqr}]
  exit: 2
  error: [derived above]
- name: a difference of timestamps is in seconds
  files: {in.csv: "start,stop\n2024-01-01 10:00,2024-01-01 10:30\n2024-01-01 10:00,2024-01-01 12:00\n"}
  extra: {derive: {took: stop - start}}
  rules: [{column: took, detector: range, max: 3600}]
  audit: [{row: 2, value: 7200}]
