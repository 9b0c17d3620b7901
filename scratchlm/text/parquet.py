"""The rows of a Parquet file, which pyarrow reads."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, import_extra
from scratchlm.text.fields import Column, Record, find_field, names_of
from scratchlm.text.files import Reading, file_name, open_bytes

_ROWS_AT_ONCE = 64  # A cell may be a book or an image.


def parquet_records(
    path: PathLike, only: Sequence[Column] | None, reading: Reading | None
) -> Iterator[Record]:
    """Each row, with `only` those columns, or with all of them if the first is not there."""
    arrow, parquet = import_extra("pyarrow", "data"), import_extra("pyarrow.parquet", "data")
    name = file_name(path)
    with open_bytes(path, reading) as file:
        try:
            table = parquet.ParquetFile(
                file if file.seekable() else io.BytesIO(file.read()),
                buffer_size=1 << 20,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            found = [_outer_column(each, tuple(table.schema_arrow.names)) for each in only or []]
            chosen = list(dict.fromkeys(filter(None, found))) if found and found[0] else None
            rows = (
                row
                for batch in table.iter_batches(_ROWS_AT_ONCE, columns=chosen, use_threads=False)
                for cells in [batch.to_struct_array()]
                for row in cells.cast(_with_times_as_text(cells.type, arrow)).to_pylist()
            )
            yield from (Record(row, name, number, "row") for number, row in enumerate(rows, 1))
        except (ValueError, arrow.ArrowException) as error:
            raise InputError(f"cannot read {name} as Parquet: {error}") from error


def _outer_column(column: Column, names: tuple[str, ...]) -> str | None:
    outer = tuple(name.partition(".")[0] for name in names_of(column))
    return find_field(column, names) or find_field(outer, names)


def _with_times_as_text(kind: Any, arrow: Any) -> Any:
    """An Arrow type with strings for its times. Python has no nanoseconds and no year 10000."""
    inner = [kind.field(i) for i in range(kind.num_fields)]
    plain = [field.with_type(_with_times_as_text(field.type, arrow)) for field in inner]
    if plain == inner:
        return arrow.string() if arrow.types.is_temporal(kind) else kind
    if arrow.types.is_map(kind):
        return arrow.map_(*plain[0].type)
    return arrow.struct(plain) if arrow.types.is_struct(kind) else arrow.large_list(plain[0])
