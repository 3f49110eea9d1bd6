"""Write sales.csv: a synthetic quarter of a homeware shop, with injected errors."""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

ORDER_COUNT = 1000
PRICES = {"mug": 8.50, "candle": 12.00, "lamp": 45.00, "kettle": 59.00, "rug": 140.00}
SENTINEL_AGE_ORDERS = (87, 412)
DECIMAL_ERROR_ORDERS = (23, 356, 641, 905)
TRADE_ORDERS = {198: 60, 733: 120}


def generate_order(number: int, rng: random.Random) -> dict[str, object]:
    product = rng.choices(list(PRICES), weights=[6, 5, 3, 2, 1])[0]
    price = PRICES[product] * rng.uniform(0.85, 1.1)
    age = round(rng.triangular(18, 85, 38))
    quantity = rng.choices([1, 2, 3, 4, 6], weights=[45, 27, 14, 10, 4])[0]
    return {
        "order_id": 10_000 + number,
        "day": date(2025, 1, 1) + timedelta(days=(number - 1) * 90 // ORDER_COUNT),
        "product": product,
        "customer_age": 999 if number in SENTINEL_AGE_ORDERS else age,
        "quantity": TRADE_ORDERS.get(number, quantity),
        "unit_price": f"{round(price, 1) * (10 if number in DECIMAL_ERROR_ORDERS else 1):.2f}",
        "past_spend": f"{5 + rng.lognormvariate(4.5, 1.2):.2f}",
    }


def main() -> None:
    rng = random.Random(0)
    orders = [generate_order(number, rng) for number in range(1, ORDER_COUNT + 1)]
    with Path(__file__).with_name("sales.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(orders[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(orders)


if __name__ == "__main__":
    main()
