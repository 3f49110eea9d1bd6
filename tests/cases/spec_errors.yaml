# Invalid specs, and the implicit typing of YAML.
- name: a misspelled detector gets a location and a hint
  x: 1 2 3
  spec: "rules:\n  - column: x\n    detector: zscroe\n    action: keep\n    reason: Test.\n"
  exit: 2
  error: ["spec.yaml:5", zscore]
- name: a duplicate key is rejected
  x: 1 2 3
  spec: "rules:\n  - {column: x, detector: iqr, threshold: 3, threshold: 1, action: drop, reason: Test.}\n"
  exit: 2
  error: [threshold]
- name: implicit YAML typing is disabled
  files: {in.csv: "no\n5\n2000000\n"}
  spec: "rules:\n  - {column: no, detector: range, max: 1e6, action: keep, reason: Test.}\n"
  flagged: [2]
- name: all errors are reported together with synonym hints
  x: 1 2 3
  spec: |
    rules:
      - {column: x, method: iqr, action: winsorize, reason: " "}
      - {column: x, detector: knn, random_state: 1, action: remove, reason: Test.}
      - {column: x, detector: iqr, min: 1, action: keep, reason: Test.}
  exit: 2
  error: ["spec.yaml:4:17", '"detector"', '"cap"', "reason: expected", '"seed"', '"drop"', belongs to range]
- name: rules nested under columns get a hint
  x: 1 2 3
  spec: "columns:\n  x: {detector: iqr}\n"
  exit: 2
  error: [each rule names its column]
- name: a misspelled column gets the closest match
  files: {in.csv: "price\n1\n"}
  rules: [{column: prise, detector: iqr}]
  exit: 2
  error: ['did you mean "price"']
- name: 2024, 12:30 and null are names, and 010 is a key
  files: {in.csv: "id,2024,12:30,null\n010,9,9,9\n8,9,9,9\n"}
  spec: |
    key: id
    exceptions: [{key: 010, reason: Test.}]
    rules:
      - {columns: [2024, 12:30], detector: range, max: 1, action: set_null, reason: Test.}
      - {column: null, detector: range, max: 1, action: set_null, reason: Test.}
  output: "id,2024,12:30,null\n010,9,9,9\n8,,,\n"
- name: impute rejects with null
  x: 1 _
  rules: [{detector: missing, action: impute, with: null}]
  exit: 2
  error: ["expected median, mean, mode, interpolate, forward_fill, a number, a date or a text"]
- name: a thousands separator in values is rejected
  x: 1 0 1000
  spec: "rules:\n  - {column: x, detector: sentinel, values: [1,000], action: drop, reason: Test.}\n"
  exit: 2
  error: ["1,000 may be one number or several"]
- name: an unambiguous list without spaces is accepted
  x: 9 99 999 5
  spec: "rules:\n  - {column: x, detector: sentinel, values: [9,99,999], action: drop, reason: Test.}\n"
  flagged: [1, 2, 3]
- name: a thousands separator in a bound is rejected
  x: 1 2 3
  spec: "rules:\n  - {column: x, detector: range, max: 1,234, action: drop, reason: Test.}\n"
  exit: 2
  error: [no separators]
- name: a decimal comma in an option gets a hint
  x: 1 2 3
  rules: [{detector: iqr, threshold: "1,5"}]
  exit: 2
  error: [decimal point]
- name: a percentile of 99 is rejected
  x: 1 2 3
  rules: [{detector: percentile, upper: 99}]
  exit: 2
  error: [such as 1%]
- name: a YAML tag is rejected
  x: 1 2 3
  spec: "rules: !!python/tuple []\n"
  exit: 2
  error: [plain data]
- name: run rejects an unset variable
  extra: {input: "${OUTLIER_PIPELINE_UNSET}/in.csv"}
  rules: [{detector: iqr}]
  exit: 2
  error: [OUTLIER_PIPELINE_UNSET is not set]
- name: validate accepts an unset variable
  extra: {input: "${OUTLIER_PIPELINE_UNSET}/in.csv"}
  rules: [{detector: iqr}]
  commands: [[validate, spec.yaml]]
  printed: [valid]
- name: cap requires bounds
  x: 1 2 3
  rules: [{detector: sentinel, values: [1], action: cap}]
  exit: 2
  error: [needs bounds]
- name: an added column cannot replace an existing one
  x: 1 2 3
  rules: [{detector: iqr, flag_column: id}]
  exit: 2
  error: [already a column]
