# Takes a messy extract to a table whose totals reconcile.
input: orders.csv
output: ../../out/orders.csv
report: ../../out/orders.html
key: order_id
rules:
  - {name: extra-spaces, columns: [country, channel], detector: whitespace,
     action: repair, reason: Pasted from a web form.}
  - {name: misspelled-country, column: country, detector: category_variant,
     action: repair, reason: Typed by hand.}
  - {name: unknown-country, column: country, detector: allowed_values,
     values: [France, Germany, United Kingdom],
     action: replace, mapping: {UK: United Kingdom}, reason: We ship to three countries.}
  - {name: retried-order, columns: all, detector: duplicate,
     action: drop, reason: The export repeats an order that was retried.}
  - {name: unknown-channel, column: channel, detector: sentinel, values: [unknown],
     action: impute, with: mode, reason: The old app sent no channel.}
  - {name: short-postcode, column: postcode, detector: pattern, regex: '\d{5}',
     action: keep, reason: A spreadsheet may have removed a leading zero.}
  - {name: impossible-day, column: day, detector: not_date,
     action: set_null, reason: Not a calendar date.}
  - {name: future-day, column: day, detector: range, max: today,
     action: set_null, reason: An order cannot be in the future.}
  - {name: slipped-tip, column: tip, detector: range, max: 20,
     action: cap, reason: The till accepts at most 20.}
  - {name: stale-total, column: total, detector: condition, when: total <> net + tip,
     action: replace, expression: net + tip, reason: The total follows a corrected tip.}
  - {name: totals-reconcile, detector: condition, when: total <> net + tip, max_flagged: 0,
     action: keep, reason: No total may differ from its parts.}
