# A synthetic bank statement, written by generate.py.
input: statement.csv
output: ../../out/bank.csv
key: id

derive:
  weekday: EXTRACT(isodow FROM date)

rules:
  - name: huge-amount
    column: amount
    detector: iqr
    threshold: 3
    action: drop
    reason: Far above anything else on the card.

  # Each row that this flags has an ordinary amount, merchant and weekday, but not together.
  - name: out-of-habit
    columns: [amount, merchant, weekday]
    detector: lof
    neighbors: 10  # a merchant may have under 20 payments on a weekday
    encode: {amount: log, weekday: {cyclic: 7}}
    action: keep
    reason: Unlike the usual payments; ask the card's holder.
