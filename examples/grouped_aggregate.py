"""Sales (store, price, quantity) in Parquet, to each store's revenue, mean sale and top price, in Parquet.

python examples/grouped_aggregate.py sales/ stores/
newt run examples/grouped_aggregate.py:StoreTotals --input sales/ --output stores/ --output-format parquet
"""

import sys
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

import newt_yarn as newt


class StoreTotals(newt.BatchMapReduce):
    key = "store"

    def map(self, batch: pa.Table) -> Iterator[pa.Table]:
        revenue = pc.multiply(batch["price"], batch["quantity"])
        ones = pa.repeat(1, len(batch))
        yield pa.table({"store": batch["store"], "sales": ones, "revenue": revenue, "top_price": batch["price"]})

    def combine(self, table: pa.Table) -> Iterator[pa.Table]:
        totals = table.group_by("store").aggregate([("sales", "sum"), ("revenue", "sum"), ("top_price", "max")])
        yield totals.rename_columns({"sales_sum": "sales", "revenue_sum": "revenue", "top_price_max": "top_price"})

    def reduce(self, table: pa.Table) -> Iterator[pa.Table]:
        for totals in self.combine(table):  # a mean cannot be combined, so it is taken last
            yield totals.append_column("mean_sale", pc.divide(totals["revenue"], totals["sales"].cast(pa.float64())))


if __name__ == "__main__":
    result = newt.run(StoreTotals(), input=sys.argv[1], output=sys.argv[2], output_format="parquet")
    print(sum(1 for _ in result.records()), "stores")
