"""Joins customers (id, country) to orders (customer, amount), then totals each country: a chain of two jobs.

python examples/join.py customers.csv orders.csv totals/
"""

import sys
from collections.abc import Iterator
from typing import Any

import newt_yarn as newt


class Join(newt.MapReduce):
    def __init__(self, customers: str) -> None:
        self.customers = customers

    def map(self, row: dict[str, Any]) -> Iterator[tuple[Any, tuple[str, Any]]]:
        if newt.context().source == self.customers:
            yield row["id"], ("country", row["country"])
        else:
            yield row["customer"], ("amount", row["amount"])

    def reduce(self, customer: Any, facts: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, float]]:
        # Values come in the order of the input, so the customer comes first and no order needs to be held.
        country = None
        for kind, fact in facts:
            if kind == "country":
                country = fact
            elif country is None:
                newt.context().count("orders without a customer")
            else:
                yield country, fact


class Total(newt.MapReduce):
    def map(self, pair: tuple[str, float]) -> Iterator[tuple[str, float]]:
        yield pair

    def reduce(self, country: str, amounts: Iterator[float]) -> Iterator[tuple[str, float]]:
        yield country, sum(amounts)

    combine = reduce


if __name__ == "__main__":
    customers, orders, output = sys.argv[1:]
    result = newt.run([Join(customers), Total()], input=[customers, orders], output=output)
    for country, total in sorted(result.records()):
        print(country, total)
