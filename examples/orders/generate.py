"""Writes orders.csv: a seeded sales extract with the errors of a hand-edited export."""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

COUNTRIES = ["France", "Germany", "United Kingdom"]
# By row index: the cells to overwrite.
ERRORS = {
    12: {"country": "Frnace"},
    31: {"country": "GERMANY"},
    47: {"country": "UK"},
    58: {"country": "United  Kingdom "},
    73: {"channel": "unknown"},
    90: {"day": "2024-02-30"},
    104: {"day": "2088-03-01"},
    131: {"postcode": "7501"},
}
SLIPPED_TIP_ROW = 150
REPEATED_ROWS = (20, 21, 160)


def generate_orders() -> list[dict[str, str]]:
    generator, orders = random.Random(16), []
    for index in range(200):
        net, tip = generator.randint(800, 6000), generator.randint(0, 500)
        tip = 35_000 if index == SLIPPED_TIP_ROW else tip
        order = {
            "order_id": str(5001 + index),
            "day": str(date(2024, 1, 1) + timedelta(days=index // 2)),
            "country": generator.choice(COUNTRIES),
            "postcode": f"{generator.randint(1000, 99999):05}",
            "channel": generator.choice(["web", "web", "shop"]),
            "net": f"{net / 100:.2f}",
            "tip": f"{tip / 100:.2f}",
            "total": f"{(net + tip) / 100:.2f}",
        }
        orders += [order | ERRORS.get(index, {})] * (2 if index in REPEATED_ROWS else 1)
    return orders


if __name__ == "__main__":
    rows = generate_orders()
    with Path(__file__).with_name("orders.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
