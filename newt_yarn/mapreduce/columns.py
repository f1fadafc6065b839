"""The schema of the tables that a job reads, when it has `input_columns`."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import pyarrow as pa

from newt_yarn.errors import InputError
from newt_yarn.mapreduce import tables
from newt_yarn.mapreduce.arrow_types import in_utc, with_leaves
from newt_yarn.mapreduce.formats import parquet_files
from newt_yarn.mapreduce.plan import Format, Source


def schemas_of(
    names: list[str], sources: list[Source], open_source: Callable[[Source], BinaryIO]
) -> dict[Format, bytes]:
    """A column has one type in all the files of a format. Where none of them has it, it has another format's."""
    sources = [source for source in sources if source.size]
    parquet = [source for source in sources if source.format == "parquet"]
    footers = parquet_files.look_at(parquet, open_source, lambda file, _: file.schema_arrow)
    found: dict[tuple[Format, str], dict[Any, str]] = defaultdict(dict)
    for source in sources:
        for name, kind in _own_types(source, footers).items():
            found[source.format, name].setdefault(kind, source.name)
    known = list(dict.fromkeys(name for _, name in found))
    if sources and (missing := [name for name in names if name not in known]):
        hint = f"they have {known[:100]}" if known else "lines of text have none, and the format option may be missing"
        raise InputError(f"input_columns: no input file has a column {missing[0]!r}; {hint}")
    common = {(format, name): _common_type(name, files) for (format, name), files in found.items() if name in names}
    anywhere = {name: kind for (_, name), kind in common.items()}
    return {
        format: tables.schema_bytes(pa.schema({name: common.get((format, name), anywhere[name]) for name in names}))
        for format in sorted({source.format for source in sources if source.format != "text"})
    }


def _own_types(source: Source, parquet_schemas: Mapping[str, Any]) -> dict[str, Any]:
    if source.csv:
        aliases = {name: kind.replace("decimal_comma", "float64") for name, kind in source.csv.columns.items()}
        own = {name: pa.type_for_alias(kind) for name, kind in aliases.items() if kind != "unnamed"}
    else:
        schema = tables.read_schema(source.schema) if source.schema else parquet_schemas.get(source.name, ())
        own = {field.name: field.type for field in schema}
    return own | {name: pa.type_for_alias(kind) for name, (kind, _) in source.partition.items() if name not in own}


def _common_type(name: str, files: dict[Any, str]) -> Any:
    """`files` has each type that was found, and a file that has it."""
    if len(files) == 1:
        return next(iter(files))
    schemas = [with_leaves(tables.plain(pa.table({name: pa.nulls(0, kind)})).schema, in_utc) for kind in files]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        seen = ", and ".join(f"{kind} in {file}" for kind, file in files.items())
        raise InputError(f"input_columns: no type holds all of {name!r}, which is {seen}") from None
