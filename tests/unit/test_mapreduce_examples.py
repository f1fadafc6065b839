"""The jobs of the MapReduce examples, against pandas."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd

from tests.task_driver import drive


def example(name):
    return runpy.run_path(Path(__file__).parents[2] / "examples" / f"{name}.py")


def test_inverted_index(tmp_path):
    (tmp_path / "a.txt").write_text("The cat, the hat.\nA cat\n")
    (tmp_path / "b.txt").write_text("the end\n")
    outcome = drive(example("inverted_index")["InvertedIndex"](), tmp_path / "*.txt", tmp_path / "job", split_size=18)
    assert outcome.text().decode().splitlines() == [
        'a\t{"a.txt":1}',
        'cat\t{"a.txt":2}',
        'end\t{"b.txt":1}',
        'hat\t{"a.txt":1}',
        'the\t{"a.txt":2,"b.txt":1}',
    ]
    assert outcome.counters == {"words": 5}


def test_join(tmp_path):
    rng = np.random.default_rng(0)
    customers = pd.DataFrame({"id": range(40), "country": rng.choice(["fr", "jp", "pe"], 40)})
    orders = pd.DataFrame({"customer": rng.integers(50, size=500), "amount": rng.integers(400, size=500) / 4})
    paths = [str(tmp_path / "z-customers.csv"), str(tmp_path / "orders.csv")]
    for frame, path in zip([customers, orders], paths, strict=True):
        frame.to_csv(path, index=False)
    jobs = example("join")
    outcome = drive([jobs["Join"](paths[0]), jobs["Total"]()], paths, tmp_path / "job", reducers=3, split_size=1000)
    joined = orders.merge(customers, left_on="customer", right_on="id")
    assert dict(outcome.records()) == joined.groupby("country")["amount"].sum().to_dict()
    assert outcome.counters == {"orders without a customer": len(orders) - len(joined)}


def test_grouped_aggregate(tmp_path):
    rng = np.random.default_rng(0)
    sales = pd.DataFrame({"store": rng.integers(5, size=900), "price": rng.random(900), "quantity": 3})
    sales.to_parquet(tmp_path / "sales.parquet", row_group_size=200)
    job, options = example("grouped_aggregate")["StoreTotals"](), {"reducers": 8, "split_size": 3000}
    outcome = drive(job, tmp_path / "sales.parquet", tmp_path / "job", output_format="parquet", **options)
    stores = sales.assign(sale=sales["price"] * 3).groupby("store")
    expected = stores.agg(
        sales=("sale", "size"), revenue=("sale", "sum"), top_price=("price", "max"), mean_sale=("sale", "mean")
    )
    pd.testing.assert_frame_equal(pd.read_parquet(outcome.output).set_index("store").sort_index(), expected)
