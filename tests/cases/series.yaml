# Rules on ordered series. Expected values are worked out from the definitions in the docs.
- name: interpolate weights by time on unsorted rows
  files: {in.csv: "t,x\n2025-03-01 10:00,30.0\n2025-03-01 02:00,-1\n2025-03-01 00:00,20.0\n"}
  rules: [{detector: sentinel, values: [-1], action: impute, with: interpolate, order_by: t}]
  cleaned: {x: 30.0 22.0 20.0}
- name: interpolate counts a row whose value is missing
  x: 10 _ _ 999 50
  rules: [{detector: range, max: 100, action: impute, with: interpolate}]
  cleaned: {x: 10 _ _ 40 50}
- name: interpolate uses elapsed time across a DST change
  files:
    in.csv: "t,x\n2025-03-30T01:00+01:00,0\n2025-03-30T03:00+02:00,\n2025-03-30T05:00+02:00,30\n"
  rules: [{detector: missing, action: impute, with: interpolate, order_by: t}]
  cleaned: {x: 0 10 30}
- name: interpolate uses the row order among equal times
  files: {in.csv: "t,x\n5,2\n5,\n5,8\n"}
  rules: [{detector: missing, action: impute, with: interpolate, order_by: t}]
  cleaned: {x: 2 5 8}
- name: interpolate sets null with a note where it cannot fill
  x: -1 4 -1 8 -1 -1 2 -1
  rules: [{detector: sentinel, values: [-1], action: impute, with: interpolate, max_gap: 2}]
  cleaned: {x: _ 4 6 8 _ _ 2 _}
  audit:
    - {note: "set to null: the series has no earlier value"}
    - {note: "", new_value: 6}
    - {note: "set to null: the distance exceeds max_gap"}
    - {note: "set to null: the distance exceeds max_gap"}
    - {note: "set to null: the series has no later value"}
- name: forward_fill continues to the end of its group only
  files: {in.csv: "g,x\na,3\nb,\na,\nb,7\na,\n"}
  rules: [{detector: missing, action: impute, with: forward_fill, group_by: g}]
  cleaned: {x: 3 _ 3 7 3}
- name: a grouped rule that fits nothing reports its fixed bounds
  x: 1 9 3
  rules: [{detector: range, max: 5, action: impute, with: forward_fill, group_by: id}]
  summary: {rules: [{upper: 5.0, flagged: 1}]}
- name: max_gap is rejected with a statistic
  x: 1 2 3
  rules: [{detector: missing, action: impute, max_gap: 2}]
  exit: 2
  error: ["max_gap needs with: interpolate"]
- name: a duration is rejected without order_by
  x: 1 2 3
  rules: [{detector: missing, action: impute, with: forward_fill, max_gap: 2h}]
  exit: 2
  error: [a duration needs order_by]
- name: a duration is rejected with a numeric order_by
  x: 1 2 3
  rules: [{detector: rate_of_change, max_change: 1, per: 1h, order_by: id}]
  exit: 2
  error: ["does not hold dates, as per: 1h needs"]
- name: flatline measures a duration from the first row of the run
  files:
    in.csv: "t,x\n2025-01-01 00:00,1\n2025-01-01 01:59,1\n2025-01-01 03:00,2\n2025-01-01 03:10,2\n2025-01-01 05:00,2\n"
  rules: [{detector: flatline, window: 2h, order_by: t}]
  flagged: [4, 5]
- name: flatline does not flag a ramp of small steps
  x: 20.1 20.2 20.3 20.4 20.5 30.2 30.3 30.2 30.3
  rules: [{detector: flatline, window: 3, tolerance: 0.1}]
  flagged: [7, 8, 9]
- name: rate_of_change allows a change equal to the limit
  x: 20.1 20.2 20.3 20.4 20.3
  rules: [{detector: rate_of_change, max_change: 0.1}]
  flagged: []
- name: rate_of_change caps at the limit for the elapsed time
  files: {in.csv: "t,x\n2025-01-01 00:00,10\n2025-01-01 00:30,90\n2025-01-01 03:00,21\n"}
  rules: [{detector: rate_of_change, max_change: 4, per: 1h, order_by: t, action: cap}]
  cleaned: {x: 10 12 21}
- name: gap gives the length in its note
  x: 2025-01-02T05:30 2025-01-01T00:00 2025-01-01T01:00 2025-01-01T01:00 2025-01-01T02:00 2025-01-01T03:00
  rules: [{detector: gap}]
  flagged: [1]
  audit: [{note: gap of 1d 2h 30m}]
- name: gap accepts months of different lengths
  x: 2025-01-01 2025-02-01 2025-03-01 2025-04-01 2025-06-01 2025-07-01
  rules: [{detector: gap}]
  flagged: [5]
- name: gap finds none at a DST change with offsets
  x: 2025-03-30T00:00+01:00 2025-03-30T01:00+01:00 2025-03-30T03:00+02:00 2025-03-30T04:00+02:00
  rules: [{detector: gap}]
  flagged: []
- name: gap takes max_gap in the units of a numeric column
  x: 0 60 120 300 420
  rules: [{detector: gap, max_gap: 120}]
  flagged: [4]
- name: gap rejects an action that changes data
  x: 1 2 9
  rules: [{detector: gap, action: drop}]
  exit: 2
  error: [takes only keep]
- name: level_shift gives both levels and ignores a spike
  x: 5*6 90 5*13 12*20
  rules: [{detector: level_shift}]
  flagged: [21]
  audit: [{note: level 5 to 12}]
- name: seasonal keeps the phase across missing values
  x: 10 20 90 30 10 _ 90 30 10 20 90 30 _ _ 90 30 10 20 90 30 10 20 30 30 10 20 90 30 10 20 90 30 10 20 90 30
  rules: [{detector: seasonal, action: impute}]
  flagged: [23]
  audit: [{new_value: 90}]
  summary: {rules: [{periods: [4]}]}
- name: seasonal leaves a series of too few cycles unjudged
  x: 1 2 3 4 5 6 7 1 2 3 4 5 6 7
  rules: [{detector: seasonal, period: 7}]
  extra: {checks: {max_unjudged: 100%}}
  unjudged: 14
- name: seasonal cannot lock a period without order_by
  x: 10 20 90 10 20 90 10 20 90 10 20 90 10 20 90 10 20 90 10 20 90 10 20 90
  rules: [{detector: seasonal, period: 3}]
  extra: {lock: spec.lock.json}
  commands: [[fit, spec.yaml]]
  exit: 2
  error: [cannot be locked, set order_by]
  absent: [spec.lock.json]
- name: gap accepts a fractional max_gap in the column's units
  x: 0.1 0.5 1.2 1.7
  rules: [{detector: gap, max_gap: 0.5}]
  flagged: [3]
- name: gap accepts a fractional number of median intervals
  x: 2024-01-01 2024-01-02 2024-01-03 2024-01-05 2024-01-06 2024-01-09
  rules: [{detector: gap, max_gap: 2.5}]
  flagged: [6]
