"""Write two synthetic sales feeds: for each, a history, valid batches, and a faulty batch."""

import random
from datetime import date, timedelta
from pathlib import Path

PRICES = {"mug": 8.5, "lamp": 42.0, "candle": 3.2, "ring": 120.0}
LAST_DAY = date(2026, 6, 30)

type Sale = tuple[int, str, int, float]


def generate_sales(seed: int, first_id: int, count: int) -> list[Sale]:
    rng = random.Random(seed)
    products = rng.choices(list(PRICES), k=count)
    return [
        (order, product, rng.randint(1, 6), round(PRICES[product] * rng.uniform(0.9, 1.1), 2))
        for order, product in enumerate(products, first_id)
    ]


def write_sales(name: str, rows: list[Sale], factor: int = 1, day: date | None = None) -> None:
    """Write `rows` with each price times `factor`, and with a `sold_on` column if `day` is set."""
    header, suffix = (",sold_on", f",{day}") if day else ("", "")
    lines = [f"order_id,product,quantity,price{header}"]
    lines += (
        f"{order},{item},{units},{price * factor:.2f}{suffix}" for order, item, units, price in rows
    )
    path = Path(__file__).parent / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    today = [*generate_sales(2, 2001, 99), (2100, "ring", 1, 1850.0)]
    write_sales("history.csv", generate_sales(1, 1001, 300))
    write_sales("today.csv", today)
    write_sales("today_in_cents.csv", today, 100)

    write_sales("web_history.csv", generate_sales(3, 5001, 300), day=LAST_DAY - timedelta(30))
    europe, america = generate_sales(4, 6001, 60), generate_sales(5, 7001, 60)
    write_sales("web_today/europe.csv", europe, day=LAST_DAY)
    write_sales("web_today/america.csv", america, day=LAST_DAY)
    single_units = [(order, item, 1, price) for order, item, _, price in america]
    write_sales("web_faulty/europe.csv", europe * 2, day=LAST_DAY)
    write_sales("web_faulty/america.csv", single_units, day=LAST_DAY - timedelta(7))
