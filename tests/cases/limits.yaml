# Checks, exceptions and output files.
- name: a formula in a key stays text in the audit
  files: {in.csv: "id,x\n=1+1,-50\n"}
  extra: {key: id}
  rules: [{detector: range, min: 0}]
  audit: [{key: "'=1+1", value: -50}]
  identical: true
- name: the output cannot overwrite the input
  x: 1 2 300
  rules: [{detector: range, max: 10, action: drop}]
  commands: [[spec.yaml, --output, ./in.csv]]
  exit: 2
- name: a failed check blocks the write and keeps failure artifacts
  x: 1 2 300 400
  extra: {checks: {max_dropped: 25%}}
  rules: [{detector: range, max: 10, action: drop}]
  exit: 1
  present: [out.failed.audit.csv]
- name: a fractional limit is exact
  x: 1*71 900*29
  extra: {checks: {max_dropped: 29%, max_flagged: 0.29}}
  rules: [{detector: range, max: 10, action: drop}]
  summary: {status: passed, rows: {input: 100, output: 71, dropped: 29}}
- name: a limit of 0 is enforced
  x: 1 900
  rules: [{detector: range, max: 10, max_flagged: 0}]
  exit: 1
  error: [max_flagged]
- name: a row flagged by two rules counts once
  x: 1 900
  extra: {checks: {max_flagged: 1}}
  rules: [{detector: range, max: 10}, {detector: range, max: 20}]
  summary: {checks: [{actual: 1, passed: true}], rules: [{name: x-range}, {name: x-range-2}]}
- name: max_unjudged applies to the maximum over the rules
  x: 0 0 1 2 3
  extra: {checks: {max_unjudged: 1}}
  rules: [{detector: iqr}, {detector: iqr, scale: log}]
  exit: 1
  summary: {checks: [{name: max_unjudged, actual: 2}]}
- name: max_total_change is relative to the sum of absolute values
  x: -50 50
  extra: {checks: {max_total_change: {x: 10%}}}
  rules: [{detector: range, max: 40, action: cap}]
  summary: {checks: [{actual: 0.1, passed: true}]}
- name: max_total_change fails just above the limit
  x: -50 50
  extra: {checks: {max_total_change: {x: 10%}}}
  rules: [{detector: range, max: 39, action: cap}]
  exit: 1
  error: [11% of the sum of its absolute values]
- name: max_total_change fails on overflow
  x: 1e308 1.1e308
  extra: {checks: {max_total_change: {x: 10%}}}
  rules: [{detector: range, min: 0}]
  exit: 1
  error: [too large to add up]
- name: an empty input fails any checks
  files: {in.csv: "x\n"}
  extra: {checks: {max_dropped: 1%}}
  rules: [{detector: iqr}]
  exit: 1
  error: [no rows]
- name: a successful run removes failure artifacts
  x: 1 900
  files: {good.csv: "x\n1\n"}
  rules: [{detector: range, max: 10, max_flagged: 0}]
  commands: [[spec.yaml], [spec.yaml, --input, good.csv]]
  absent: [out.failed.audit.csv, out.failed.summary.json]
- name: a failed run preserves the previous output
  x: 1 2
  files: {bad.csv: "x\n900\n"}
  rules: [{detector: range, max: 10, max_flagged: 0}]
  commands: [[spec.yaml], [spec.yaml, --input, bad.csv]]
  exit: 1
  absent: []
  identical: true
- name: an exempted row is kept, audited and not counted
  x: 1 2 3 4 90
  extra: {key: id, checks: {max_flagged: 0}, exceptions: [{key: 5, rule: wide, reason: Confirmed.}]}
  rules: [{name: wide, detector: iqr, action: drop}]
  identical: true
  audit: [{key: "5", action: keep, reason: Confirmed.}]
  summary: {rules: [{flagged: 0, excepted: 1}], exceptions: [{matched: 1}]}
- name: an exception applies only to its named rule
  x: 1 90
  extra: {key: id, exceptions: [{key: 2, rule: first, reason: Confirmed.}]}
  rules: [{name: first, detector: range, max: 5, action: drop}, {detector: range, max: 50, action: cap}]
  cleaned: {x: 1 50}
- name: two exceptions for one row both match
  x: 1 90
  extra: {key: id, exceptions: [{key: 2, reason: First.}, {key: 2, reason: Second.}]}
  rules: [{detector: range, max: 5, action: drop}]
  audit: [{reason: First.}]
  summary: {exceptions: [{matched: 1}, {matched: 1}]}
- name: an exception expires after until
  x: 90 90
  extra:
    key: id
    exceptions: [{key: 1, reason: Old., until: 2020-01-01}, {key: 2, reason: New., until: 2999-01-01}]
  rules: [{detector: range, max: 5, action: drop}]
  cleaned: {id: 2}
  summary: {exceptions: [{expired: true, matched: 0}, {expired: false, matched: 1}]}
- name: until rejects a timestamp in seconds
  x: 1
  extra: {key: id, exceptions: [{key: 1, reason: Test., until: 0}]}
  rules: [{detector: range, max: 5}]
  exit: 2
  error: [expected a date]
- name: an exception does not change later fits
  x: 1 2 3 4 90
  extra: {key: id, exceptions: [{key: 5, rule: first, reason: Confirmed.}]}
  rules: [{name: first, detector: range, max: 50, action: drop}, {detector: iqr}]
  audit: [{rule: first}, {row: 5, upper: 5.5}]
- name: an exception does not apply to a transform
  x: 1 100
  extra: {key: id, exceptions: [{key: 2, reason: Confirmed.}]}
  rules: [{detector: range, max: 50, action: log}]
  cleaned: {x: [0, 4.60517]}
- name: a composite key takes a list
  files: {in.csv: "a,b,x\n1,p,90\n1,q,90\n"}
  extra: {key: [a, b], exceptions: [{key: [1, q], reason: Confirmed.}]}
  rules: [{detector: range, max: 5, action: drop}]
  audit: [{key: 1 | p, action: drop}, {key: 1 | q, action: keep}]
- name: exceptions require a key
  x: 1
  extra: {exceptions: [{key: 1, reason: Test.}]}
  rules: [{detector: range, max: 5}]
  exit: 2
  error: [this spec has none]
