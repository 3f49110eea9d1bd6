# The rows and columns that a rule reads.
- name: a missing value does not disable the detector
  x: 10*6 11*6 12*6 500 NaN _ n/a
  rules: [{detector: zscore, action: drop}]
  flagged: [19]
  cleaned: {x: 10*6 11*6 12*6 NaN _ n/a}
- name: NaN is not flagged as a large number
  x: 3 4 5 NaN NaN
  rules: [{detector: range, max: 100, action: drop}]
  identical: true
- name: columns numeric excludes the key, labels and except
  files: {in.csv: "id,a,b,fraud,town\n1,10,1,0,Rome\n2,11,2,0,Oslo\n3,12,3,0,Oslo\n4,90,4,0,Rome\n9000,13,500,1,Rome\n"}
  extra: {key: id}
  rules: [{columns: numeric, except: [b], detector: iqr}]
  flagged: [4]
- name: fit_where restricts only the fit
  files: {in.csv: "split,x\ntrain,1\ntrain,2\ntrain,3\ntrain,4\ntest,30\ntest,32\ntest,34\n"}
  rules: [{detector: iqr, fit_where: "split = 'train'"}]
  flagged: [5, 6, 7]
- name: set_null, cap and impute run in order
  x: 0*5 10 11 12 13 90
  rules:
    - {detector: sentinel, values: [0], action: set_null}
    - {detector: iqr, action: cap}
    - {detector: missing, action: impute}
  cleaned: {x: 12*5 10 11 12 13 16}
- name: later rules ignore dropped rows
  x: 999*4 30*5 31*5 32*5 90
  rules: [{detector: sentinel, values: [999], action: drop}, {detector: zscore}]
  flagged: [1, 2, 3, 4, 20]
- name: a missing group key forms a group and a small group is unjudged
  files:
    in.csv: "g,x\na,100\na,101\na,102\na,103\na,104\n,1\n,2\n,3\n,4\n,100\nb,9999\n"
  rules: [{detector: iqr, group_by: g, min_group_size: 5}]
  flagged: [10]
  unjudged: 1
- name: rows outside where are skipped
  files:
    in.csv: "kind,x\nsale,10\nsale,11\nsale,12\nsale,13\nsale,90\nreturn,-500\n,700\n"
  rules: [{detector: iqr, where: "kind = 'sale'", action: drop}]
  flagged: [5]
  cleaned: {x: 10 11 12 13 -500 700}
- name: text in a numeric column is an error
  x: 1 2 twelve 4
  rules: [{detector: iqr}]
  exit: 2
  error: [line 4, twelve]
- name: not_numeric handles text in a numeric column
  x: 1 2 twelve 4
  rules: [{detector: not_numeric, action: set_null}, {detector: iqr}]
  cleaned: {x: 1 2 _ 4}
- name: every rule type accepts an empty table
  files: {in.csv: "g,day,x\n"}
  rules:
    - {detector: iqr, group_by: g, where: "day > '2024-01-01' AND g > 'a'", action: cap, flag_column: f}
    - {detector: missing, action: impute}
    - {columns: numeric, detector: mad}
    - {action: box_cox}
  output: "g,day,x,f\n"
- name: rules accept an entirely missing column
  x: _*5
  rules: [{detector: iqr, action: cap}, {action: log}, {action: yeo_johnson}]
  identical: true
- name: column names are not patterns
  files: {in.csv: "*,^a$,a\n1,2,3\n50,60,70\n"}
  extra: {key: "*"}
  rules:
    - {columns: ["*", "^a$"], detector: range, max: 10, action: cap, where: '"^a$" > 0', flag_column: "{column}_high"}
  output: "*,^a$,a,*_high,^a$_high\n1,2,3,false,false\n10,10,70,true,true\n"
- name: column matching ignores case and spacing
  files: {in.csv: " Unit Price \n5\n50\n"}
  rules: [{column: unit_price, detector: range, max: 10}]
  flagged: [2]
- name: two references to one column are rejected
  x: 1 2 3
  rules: [{columns: [x, X], detector: iqr}]
  exit: 2
  error: [same column]
- name: all columns of a rule are tested before its edits
  files: {in.csv: "a,b\n1,1\n50,50\n1,50\n"}
  rules: [{columns: [b, a], detector: range, max: 10, action: drop}]
  audit: [{row: 2, column: b}, {row: 2, column: a}, {row: 3, column: b}]
- name: every row is counted once
  files: {in.csv: "g,x\na,1\na,2\na,3\na,\nb,4\nc,5\nc,6\n"}
  rules: [{detector: iqr, group_by: g, min_group_size: 3, where: "g <> 'c'"}]
  summary: {rules: [{judged: 3, missing: 1, unjudged: 1, skipped: 2}]}
- name: a where that matches no row is reported
  x: 1 2 3
  rules: [{detector: iqr, where: x > 100}]
  printed: [No row satisfies where]
- name: small groups can use the overall fit
  files: {in.csv: "g,x\na,1\na,2\na,3\na,4\nb,90\nb,2\n"}
  rules: [{detector: iqr, group_by: g, min_group_size: 3, small_groups: overall}]
  audit: [{row: 5, group: b, lower: -0.625, upper: 6.375}]
  unjudged: 0
- name: impute can use the overall fit
  files: {in.csv: "g,x\na,1\na,2\na,3\nb,999\n"}
  rules: [{detector: range, max: 100, group_by: g, min_group_size: 1, small_groups: overall, action: impute}]
  cleaned: {x: 1 2 3 2}
- name: group keys are trimmed, normalized and joined
  files: {in.csv: "g,h,x\n\u00e9,1,1\ne\u0301,1,2\n \u00e9,1,3\n\u00e9 ,1,4\n\u00e9,1,90\n"}
  rules: [{detector: iqr, group_by: [g, h], min_group_size: 5}]
  audit: [{row: 5, group: "\u00e9 | 1"}]
- name: NA is a separate group
  files: {in.csv: "g,x\nNA,1\nNA,2\nNA,3\n,900\n"}
  rules: [{detector: iqr, group_by: g, min_group_size: 3}]
  unjudged: 1
- name: an invalid cell outside where is ignored
  files: {in.csv: "kind,x\na,1\na,2\nb,void\na,3\n"}
  rules:
    - {detector: iqr, where: "kind = 'a'", fit_where: x > 0}
    - {detector: condition, when: x > 2, where: "kind = 'a'"}
  flagged: [4]
- name: a later rule can use a flag column
  x: 1 50 60
  rules: [{detector: range, min: 55, flag_column: low}, {detector: range, max: 0, where: NOT low, action: drop}]
  cleaned: {x: 1 50, low: true*2}
