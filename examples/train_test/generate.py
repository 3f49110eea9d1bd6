"""Write houses.csv: seeded, synthetic house sales, with typing errors in areas and prices."""

from pathlib import Path

import numpy as np
import polars as pl

ROW_COUNT = 400


def generate_houses():
    rng = np.random.default_rng(0)
    rooms = rng.integers(2, 8, ROW_COUNT)
    area = np.rint(22 * rooms + rng.normal(10, 10, ROW_COUNT)).astype(int)
    age = rng.integers(0, 80, ROW_COUNT)
    price = 40_000 + 2_000 * area - 500 * age + rng.normal(0, 15_000, ROW_COUNT)
    price = price.round(-2).astype(int)
    mistyped = rng.choice(ROW_COUNT, 16, replace=False)
    area[mistyped[:10]] *= 10  # square feet, roughly, for square metres
    price[mistyped[10:]] *= 10  # a zero too many
    split = np.where(np.arange(ROW_COUNT) < 300, "train", "test")
    return pl.DataFrame({"split": split, "rooms": rooms, "area": area, "age": age, "price": price})


def write(path):
    generate_houses().write_csv(path)


if __name__ == "__main__":
    write(Path(__file__).with_name("houses.csv"))
