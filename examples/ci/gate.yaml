# run-pipeline check gate.yaml                              passes
# run-pipeline check gate.yaml --input today_in_cents.csv   fails: every price is 100 times too high
# run-pipeline fit gate.yaml --input history.csv            writes the lock again
# run-pipeline review gate.yaml --output reviewed.csv       appends new flags, to be decided
extends: common/base.yaml
input: today.csv
lock: gate.lock.json
exceptions: reviewed.csv
