# The actions that edit cells.
- name: cap rounds inward on integers
  x: 0 5 40
  rules: [{detector: range, min: 2.5, max: 9.5, action: cap}]
  cleaned: {x: 3 5 9}
- name: cap reaches its bound despite rounding error
  x: 1.00 9.00
  rules: [{detector: range, max: 4.35, action: cap}]
  cleaned: {x: 1.00 4.35}
- name: impute ignores flagged values
  x: 20 30 40 999*4
  rules: [{detector: range, max: 120, action: impute}]
  cleaned: {x: 20 30 40 30*4}
- name: unedited cells keep their text
  files:
    in.csv: "id,zip,x,note\r\n9007199254740995,007,1.50,\"a, b\"\r\n,\"010\",2.00,NA\r\n12345678901234567890123,00420,900.00,1e3\r\n"
  rules: [{detector: range, max: 10, action: cap}]
  output: "id,zip,x,note\r\n9007199254740995,007,1.50,\"a, b\"\r\n,\"010\",2.00,NA\r\n12345678901234567890123,00420,10.00,1e3\r\n"
- name: cap fails if no representable value is within the bounds
  x: 1 2 3
  rules: [{detector: range, min: 2.2, max: 2.8, action: cap}]
  exit: 2
  error: [line 2, cannot be capped]
- name: cap uses the maximum decimals of the column
  x: 1 2.125 90
  rules: [{detector: range, max: 4.56789, action: cap}]
  cleaned: {x: 1 2.125 4.567}
- name: impute rounds the mean to the column precision
  x: 1.0 2.0 2.0 _ inf
  rules: [{detector: missing, action: impute, with: mean}]
  cleaned: {x: 1.0 2.0 2.0 1.7 inf}
- name: impute is per group
  files: {in.csv: "g,x\na,2\na,\nb,90\nb,\n"}
  rules: [{detector: missing, group_by: g, min_group_size: 1, action: impute}]
  cleaned: {x: 2 2 90 90}
- name: impute fails without unflagged values
  x: 999 999
  rules: [{detector: range, max: 100, action: impute}]
  exit: 1
  error: [impute a constant]
- name: later rules read the rounded value
  x: 1 40
  rules: [{detector: range, max: 9.5, action: cap}, {detector: sentinel, values: [9]}]
  audit: [{new_value: 9}, {detector: sentinel, value: 9}]
- name: a dropped row is not edited
  x: 1 40
  rules: [{detector: range, max: 9, action: cap}, {detector: range, max: 5, action: drop}]
  output: "id,x\n1,1\n"
- name: impute accepts an entirely missing column
  x: _*2
  rules: [{detector: missing, action: impute, with: 2.5}]
  cleaned: {x: 2.5*2}
