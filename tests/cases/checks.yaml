# Locks, exceptions and the commands that check them.
- name: locked bounds apply to a shifted batch
  x: 2 4 6 8 10
  files: {later.csv: "x,id\n200,1\n400,2\n14,3\n600,4\n"}
  rules: [{detector: iqr}]
  commands: [[fit, spec.yaml], [spec.yaml, --input, later.csv, --lock, spec.lock.json]]
  flagged: [1, 2, 4]
  audit: [{lower: -2, upper: 14}]
- name: fit writes and run reads the lock of the spec
  x: 2 4 6 8 10
  files: {later.csv: "id,x\n1,200\n"}
  extra: {lock: locks/bounds.json}
  rules: [{detector: iqr, action: cap}]
  commands: [[fit, spec.yaml], [spec.yaml, --input, later.csv]]
  cleaned: {x: 14}
- name: a missing lock is an error
  x: 2 4 6
  extra: {lock: spec.lock.json}
  rules: [{detector: iqr}]
  exit: 2
  error: [cannot read the lock, run-pipeline fit]
- name: an unseen group is unjudged
  files:
    in.csv: "shop,x\nold,2\nold,4\nold,6\n"
    later.csv: "shop,x\nnew,5000\nold,50\n"
  rules: [{detector: iqr, group_by: shop, min_group_size: 3}]
  commands: [[fit, spec.yaml], [spec.yaml, --input, later.csv, --lock, spec.lock.json]]
  flagged: [2]
  unjudged: 1
- name: an unseen group uses the overall fit if configured
  files:
    in.csv: "shop,x\nold,2\nold,4\nold,6\n"
    later.csv: "shop,x\nnew,5000\nold,5\n"
  rules: [{detector: iqr, group_by: shop, min_group_size: 3, small_groups: overall}]
  commands: [[fit, spec.yaml], [spec.yaml, --input, later.csv, --lock, spec.lock.json]]
  flagged: [1]
- name: impute uses the locked median
  x: 2 4 6 8 10
  files: {later.csv: "id,x\n1,200\n2,9\n"}
  rules: [{detector: iqr, action: impute}]
  commands: [[fit, spec.yaml], [spec.yaml, --input, later.csv, --lock, spec.lock.json]]
  cleaned: {x: 6 9}
- name: the locked text format resolves an ambiguous batch
  files:
    in.csv: "id\tx\n1\t1,5\n2\t2,25\n3\t3,5\n"
    later.csv: "id\tx\n1\t1,234\n2\t9,000\n"
  rules: [{detector: iqr}]
  commands: [[fit, spec.yaml], [check, spec.yaml, --input, later.csv, --lock, spec.lock.json, --audit, out.audit.csv]]
  flagged: [2]
  audit: [{value: 9}]
- name: the lock fixes the set of numeric columns
  files:
    in.csv: "x\n2\n4\n6\n"
    later.csv: "y,x\n900,3\n5,900\n"
  rules: [{columns: numeric, detector: iqr}]
  commands: [[fit, spec.yaml], [spec.yaml, --input, later.csv, --lock, spec.lock.json]]
  flagged: [2]
- name: on_apply keep overrides drop
  x: 2 4 6 8 10 500
  rules: [{detector: iqr, action: drop, on_apply: keep}]
  commands: [[fit, spec.yaml], [spec.yaml, --lock, spec.lock.json]]
  flagged: [6]
  identical: true
- name: an exempted row is kept and fails no check
  x: 5 7000 6
  extra: {key: id, exceptions: [{key: "2", reason: Confirmed.}], checks: {max_flagged: 0}}
  rules: [{detector: range, max: 50, action: drop}]
  audit: [{row: 2, action: keep, reason: Confirmed.}]
  identical: true
- name: an expired exception exempts no row
  x: 5 7000 6
  extra:
    key: id
    exceptions: [{key: "2", reason: Confirmed., until: 2001-01-01}]
    checks: {max_flagged: 0}
  rules: [{detector: range, max: 50, action: drop}]
  exit: 1
- name: a failed check writes only the requested report
  x: 5 7000 6
  rules: [{detector: range, max: 50, max_flagged: 0}]
  commands: [[check, spec.yaml, --markdown, gate.md]]
  exit: 1
  absent: [out.csv, out.failed.audit.csv, out.failed.summary.json]
  present: [gate.md]
- name: fit warns of a failed check and writes the lock
  x: 2 4 6 8 10 500
  rules: [{detector: iqr, max_flagged: 0}]
  commands: [[fit, spec.yaml]]
  error: [max_flagged failed, The lock was written]
  absent: [out.csv]
  present: [spec.lock.json]
- name: fit rejects a rule with no fitted group
  x: 2 4 6 8
  rules: [{name: none-such, detector: iqr, where: x > 100}]
  commands: [[fit, spec.yaml]]
  exit: 1
  error: ['"none-such" could fit nothing', was not written]
  absent: [spec.lock.json]
- name: fit accepts an unfitted rule within max_unjudged
  x: 2 4
  extra: {checks: {max_unjudged: 100%}}
  rules: [{detector: iqr}]
  commands: [[fit, spec.yaml]]
  present: [spec.lock.json]
- name: fit rejects an empty input
  files: {in.csv: "id,x\n"}
  rules: [{detector: range, max: 5}]
  commands: [[fit, spec.yaml]]
  exit: 1
  error: [no rows to fit on]
  absent: [spec.lock.json]
- name: fit reports training rows in the sidecar file
  x: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20
  rules: [{name: near, detector: knn, store_rows: true}]
  commands: [[fit, spec.yaml, --quiet]]
  error: [holds training rows, near]
