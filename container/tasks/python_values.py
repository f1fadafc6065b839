"""An Arrow column as Python's values."""

from typing import Any

import pyarrow as pa

_QUICKER_IN_NUMPY = (pa.date32(), pa.timestamp("s"), pa.timestamp("ms"), pa.timestamp("us"))


def python_values(column: Any) -> list[Any]:
    """What `to_pylist` gives. It takes ten times as long over dictionaries, dates and times."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in _QUICKER_IN_NUMPY:
        values: list[Any] = column.to_numpy(zero_copy_only=False).tolist()
        if int not in set(map(type, values)):  # as NumPy gives a time that Python cannot hold
            return values
    return list(column.to_pylist())
