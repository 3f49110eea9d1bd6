input: ../examples/sales/sales.csv
output: ../out/sales.csv
report: ../out/sales.html
key: order_id
rules:
  - {name: impossible-age, column: customer_age, detector: range, min: 0, max: 120,
     action: drop, reason: The till writes 999 when no age was given.}
  - {name: price-typo, column: unit_price, detector: modified_zscore, group_by: product,
     action: cap, reason: A slipped decimal point; the sale itself is real.}
  - {name: large-order, column: quantity, detector: iqr, threshold: 3,
     action: keep, reason: Trade customers do buy in bulk.}
  - {name: skewed-spend, column: past_spend, into: log_past_spend,
     action: log, reason: A few loyal customers would dominate a linear model.}
checks: {max_dropped: 1%}
