"""Prices an order and asks the payment provider to charge it."""

import csv
import sys
from pathlib import Path

DATA = Path(__file__).parent / "data"


def rows(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(newline="") as file:
        return list(csv.DictReader(file))


def rate(currency: str) -> float:
    rates = {row["currency"]: row["per_euro"] for row in rows("rates.csv")}
    return float(rates.get(currency, 0))


def charge(cents: int) -> str:
    return "paid" if cents > 0 else "declined code=E4102"


def checkout(order_id: str) -> str:
    order = next(row for row in rows("orders.csv") if row["id"] == order_id)
    return charge(round(int(order["euro_cents"]) * rate(order["currency"])))


if __name__ == "__main__":
    print(checkout(sys.argv[1]))
