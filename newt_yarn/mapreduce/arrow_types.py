"""Changes the types within a nested Arrow type."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa


def with_leaves(kind: Any, change: Callable[[Any], Any]) -> Any:
    """A schema, or a type, with `change` applied to what its structs and lists hold."""
    if isinstance(kind, pa.Schema):
        return pa.schema(with_leaves(pa.struct(kind), change))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(with_leaves(field.type, change)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(with_leaves(kind.value_type, change)))
    return change(kind)


def in_utc(kind: Any) -> Any:
    """Arrow stores instants, so this changes no value."""
    return pa.timestamp(kind.unit, "UTC") if pa.types.is_timestamp(kind) and kind.tz else kind
