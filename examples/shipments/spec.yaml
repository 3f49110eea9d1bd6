# Invented shipments with five data-entry errors, written by generate.py.
input: shipments.csv
output: ../../out/shipments.csv
key: id

rules:
  - columns: [weight, net, freight, total]
    given: [product, quantity]
    detector: cellwise
    action: repair
    reason: Typed by hand from delivery notes.
