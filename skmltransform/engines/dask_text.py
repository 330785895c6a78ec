"""Detects columns of containers that Dask converted to strings, as it does by default."""

import re
from collections.abc import Collection
from typing import Any

import pandas as pd

from skmltransform.adapters.table import Name
from skmltransform.errors import InputError, format_value

_CONVERTED_DTYPE = pd.StringDtype("pyarrow")
_SAMPLE_SIZE = 100
# The start of an item's repr: 'a', 1.5, None, or a call such as Decimal('1').
_ITEM = r"""[\[({\s]*(b?['"]|(-?\d[-+.\de]*|-?inf|nan|None|True|False)[\s,:\])}]|[\w.]+\()"""
_CONTAINER_PATTERN = (
    r"\[\]|\(\)|\{\}|(frozen)?set\((\{.*\})?\)"
    rf"|\[(?={_ITEM}|[\[({{]).*\]"
    rf"|\((?={_ITEM})[^,]*+,.*\)"
    rf'|\{{(?!")(?={_ITEM}).*\}}'  # a double quote indicates JSON
)
# One such value is enough, since a column may mix strings with lists of strings.
_STRING_LIST_PATTERN = r"\['[^']*'(, '[^']*')*\]"


def find_converted_columns(frame: Any, names: Collection[Name]) -> list[Name]:
    """Return those of `names` that have the dtype to which Dask converts object columns."""
    return [
        name for name, dtype in frame.dtypes.items() if name in names and dtype == _CONVERTED_DTYPE
    ]


def check_no_stringified_containers(partition: Any, names: Collection[Name]) -> None:
    """Raise InputError if the values of a column are the repr of containers."""
    for name in names:
        values = partition[name].dropna()
        sample = values.iloc[:_SAMPLE_SIZE].tolist()
        is_stringified = all(
            re.fullmatch(_CONTAINER_PATTERN, str(value), re.DOTALL) for value in sample
        )
        strings = values.astype(_CONVERTED_DTYPE)  # a partition's dtype may differ from `meta`
        examples = (
            sample
            if is_stringified
            else strings[strings.str.fullmatch(_STRING_LIST_PATTERN)].tolist()
        )
        if examples:
            raise InputError(
                f"Column {name!r} contains containers that were converted to strings "
                f"({format_value(examples[0])}). Create the DataFrame under "
                "dask.config.set({'dataframe.convert-string': False}), or use an Arrow dtype for "
                "the column."
            )
