"""The running shop. It takes an order several times a second, with its rates in PostgreSQL, and serves /metrics."""

import itertools
import os
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psycopg
from checkout import charge, rows
from psycopg.rows import TupleRow

Database = psycopg.Connection[TupleRow]
checkouts: Counter[tuple[str, str]] = Counter()


class Metrics(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        for (currency, result), count in checkouts.copy().items():
            self.wfile.write(f'shop_checkouts_total{{currency="{currency}",result="{result}"}} {count}\n'.encode())


def set_up(database: Database) -> None:
    if database.execute("SELECT to_regclass('rates')").fetchone() != (None,):
        return
    with database.transaction():
        database.execute((Path(__file__).parent / "schema.sql").read_bytes())
        database.cursor().executemany("INSERT INTO rates VALUES (%(currency)s, %(per_euro)s)", rows("rates.csv"))


def take_order(database: Database, currency: str, euro_cents: int) -> None:
    (rate,) = database.execute("SELECT per_euro FROM rates WHERE currency = %s", [currency]).fetchone() or (0,)
    cents = round(euro_cents * rate)
    result = charge(cents)
    values = [currency, euro_cents, cents, result]
    database.execute("INSERT INTO orders (currency, euro_cents, charged_cents, result) VALUES (%s, %s, %s, %s)", values)
    checkouts[currency, result.split()[0]] += 1


if __name__ == "__main__":
    host, port = os.environ["LISTEN"].split(":")
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as database:
        set_up(database)
        threading.Thread(target=HTTPServer((host, int(port)), Metrics).serve_forever, daemon=True).start()
        for order in itertools.cycle(rows("orders.csv")):
            take_order(database, order["currency"], int(order["euro_cents"]))
            time.sleep(0.2)
