"""Write shipments.csv: 400 seeded, invented parcels, five of them with a data-entry error."""

from pathlib import Path

import numpy as np
import polars as pl

ROW_COUNT = 400
# The weight in kilograms and the price of one unit.
PRODUCTS = {"chair": (6.5, 89.0), "desk": (31.0, 340.0), "lamp": (1.8, 45.0)}


def generate_shipments():
    rng = np.random.default_rng(0)
    products = rng.choice(list(PRODUCTS), ROW_COUNT)
    unit_weights, unit_prices = np.array([PRODUCTS[name] for name in products]).T
    quantity = rng.integers(1, 13, ROW_COUNT)
    weight = (quantity * unit_weights * rng.normal(1, 0.02, ROW_COUNT)).round(1)
    net = (quantity * unit_prices * rng.uniform(0.85, 1, ROW_COUNT)).round(2)
    freight = ((8 + 0.9 * weight) * rng.normal(1, 0.05, ROW_COUNT)).round(2)
    total = (net + freight).round(2)

    weight[20] *= 10
    weight[75] *= 2.20462
    freight[140] *= -1
    net[210], freight[210] = freight[210], net[210]
    total[330] = 0
    return pl.DataFrame(
        {
            "id": [f"S{number:03}" for number in range(1, ROW_COUNT + 1)],
            "product": products,
            "quantity": quantity,
            "weight": [f"{value:.1f}" for value in weight],
            "net": net,
            "freight": freight,
            "total": total,
        }
    )


if __name__ == "__main__":
    generate_shipments().write_csv(Path(__file__).with_name("shipments.csv"), float_precision=2)
