# Synthetic house sales, written by generate.py. train.py uses these rules in cross-validation.
input: houses.csv
output: ../../out/houses.csv

rules:
  # The bounds come from the training rows, and the test rows are cleaned by them too.
  - name: area-in-feet
    column: area
    detector: iqr
    threshold: 3
    fit_where: split = 'train'
    action: impute
    reason: Some agents give square feet.

  # A test row is never dropped for its price: that would flatter the model.
  - name: extra-zero
    column: price
    detector: iqr
    threshold: 3
    where: split = 'train'
    action: drop
    reason: A zero too many.

checks:
  max_dropped: 5%
