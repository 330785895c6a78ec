"""Detection of tables that were parsed from a CSV file with the wrong options."""

import re
from collections.abc import Iterator

import pandas as pd

from skmltransform.adapters.frames import FrameTable, PandasTable
from skmltransform.adapters.table import Table

_SEPARATOR = re.compile(r"[;\t|]")


def diagnose_csv_parsing(table: Table, all_columns_have_missing: bool) -> list[str]:
    """Return a message for each likely parsing problem, with its fix."""
    if not isinstance(table, FrameTable):
        return []
    names = [name for name in table.names if isinstance(name, str)]
    messages = list(_diagnose_header(table, names)) if names else []
    if all_columns_have_missing and len(names) > 2 and table.row_count > 1:
        first, *others = map(table.get_column, table.names)
        (empty_rows,) = first.missing_cells().nonzero()
        for column in others:
            empty_rows = empty_rows[column.take(empty_rows).missing_cells()]
        if len(empty_rows):
            messages.append(
                f"Row {empty_rows[0]} is empty, like the unused rows of a spreadsheet. "
                "Remove such rows with dropna(how='all')."
            )
    return messages


def _diagnose_header(table: FrameTable, names: list[str]) -> Iterator[str]:
    first, header = names[0], "\n".join(names)
    if match := _SEPARATOR.search(header):
        name, separator = next(name for name in names if match[0] in name), match[0]
        if len(names) == 1 or name.count(separator) > 1:
            yield (
                f"The column name {name!r} looks like a whole line. Read it with sep={separator!r}."
            )
    n_unnamed = header.count("Unnamed: ") + header.count("_duplicated_") + ("" in table.names)
    # With a title as its only header, pandas reads the other columns as an index.
    index = table.index if isinstance(table, PandasTable) else None
    has_implicit_index = (
        len(names) == 1 and isinstance(index, pd.MultiIndex) and not any(index.names)
    )
    if 2 * n_unnamed > len(names) or has_implicit_index:
        yield f"The header {first!r} looks like a title above the real one. Read it with skiprows."
    elif first in ("", "Unnamed: 0"):
        yield f"Column {first!r} looks like a saved index. Read it with index_col=0, or Drop it."
