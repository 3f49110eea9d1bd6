"""Write statement.csv: a seeded, synthetic year of card payments with four anomalies."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np

WORKDAYS, WEEKEND = (1, 2, 3, 4, 5), (6, 7)
# Per merchant: the weekdays, the probability of a payment on each, and the mean amount.
MERCHANTS = {
    "Corner Coffee": (WORKDAYS, 0.95, 3.8),
    "Noodle Bar": (WORKDAYS, 0.45, 14.0),
    "Green Grocer": (WEEKEND, 0.9, 42.0),
    "Fuel Stop": (WEEKEND, 0.45, 55.0),
}
ANOMALIES = [
    (date(2025, 3, 11), "Corner Coffee", 48.00),  # a grocer's amount at the coffee shop
    (date(2025, 6, 15), "Corner Coffee", 3.90),  # the usual coffee, but on a Sunday
    (date(2025, 8, 20), "Fuel Stop", 4.10),  # a coffee's amount for fuel, in midweek
    (date(2025, 11, 8), "Green Grocer", 4150.00),  # a slipped decimal point
]


def generate_payments():
    rng, rows = np.random.default_rng(0), list(ANOMALIES)
    for day in (date(2025, 1, 1) + timedelta(days) for days in range(365)):
        for merchant, (weekdays, probability, mean_amount) in MERCHANTS.items():
            if day.isoweekday() in weekdays and rng.random() < probability:
                rows.append((day, merchant, mean_amount * rng.uniform(0.8, 1.2)))
    return sorted(rows)


def write(path):
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "date", "merchant", "amount"])
        for number, (day, merchant, amount) in enumerate(generate_payments(), start=1):
            writer.writerow([f"T{number:04}", day, merchant, f"{amount:.2f}"])


if __name__ == "__main__":
    write(Path(__file__).with_name("statement.csv"))
