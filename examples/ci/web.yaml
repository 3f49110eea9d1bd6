# A second feed, which delivers one file per region.
# run-pipeline check gate.yaml web.yaml --as-of 2026-07-01               both feeds pass
# run-pipeline check web.yaml --as-of 2026-07-01 --input web_faulty/     fails: one file was sent twice,
#                                                   and the other is a week old, with every quantity 1
# run-pipeline fit web.yaml --as-of 2026-06-01 --input web_history.csv   writes the lock again
extends: common/base.yaml
input: web_today/
lock: web.lock.json

rules:
  - {name: usual-price, max_flagged: 1%, severity: warn}

checks:
  max_age: {sold_on: 2d}
  per_file: true
  warn: [max_age] # the example's dates are fixed; a live feed should fail when it is stale
