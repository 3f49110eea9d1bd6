# The rules and checks of every feed. A feed's spec names this file under extends.
key: order_id

rules:
  - name: usual-price
    column: price
    detector: modified_zscore
    group_by: product
    action: keep
    max_flagged: 0
    reason: A price far from the product's history is a slipped decimal point or the wrong unit.

  - name: possible-quantity
    column: quantity
    detector: range
    min: 1
    max: 100
    action: drop
    reason: The till cannot sell more than 100 of anything.

checks:
  max_dropped: 1%
  max_unjudged: 5%
  min_rows: 50
  unique: [order_id]
  schema: locked
  max_drift: 10%
