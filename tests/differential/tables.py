"""Random tables of mixed dtypes, and the same rows in each container."""

import csv
import io
import json
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

FLOATS = [-7.25, -0.3, 0.1, 0.5, 0.7, 1.5, 2.25, 19.99, 1234.5]
CATEGORIES = ["red", "blue", "nile", "Green", "é", "猫", "a|b", "two words"]
TEXTS = ["The red fox", "red, red wine", "A café in Zürich", "no news  today", "ΟΔΟΣ 猫猫", "ab ba"]
TIMES = [datetime(2024, 2, 29, 23, 59), datetime(1999, 12, 31), datetime(2024, 3, 31, 2, 30, 15)]
POINT = pa.struct({"x": pa.float64(), "kind": pa.string()})


def sample_from(values):
    return lambda random: random.choice(values)


def sample_lists(values):
    return lambda random: random.choices([*values, None], k=random.randint(0, 4))


def sample_point(random):
    return {"x": random.choice(FLOATS), "kind": random.choice(CATEGORIES)}


# Type name -> (Arrow type, cell sampler, cells that occur only in the test table).
COLUMN_TYPES = {
    "float": (pa.float64(), sample_from(FLOATS), [0.0, -0.0, 2.0, -1e6, 1e-7]),
    "narrow": (pa.float32(), sample_from(FLOATS), [0.2, 3.0]),
    "integer": (pa.int64(), sample_from([-2, 0, 1, 2, 7, 40]), [3, 10**6]),
    "large": (pa.int64(), sample_from([2**60, 2**60 + 1, 2**60 + 2]), [5]),
    "flag": (pa.bool_(), sample_from([True, False]), []),
    "category": (pa.string(), sample_from(CATEGORIES), ["unseen", "e\u0301"]),
    "text": (pa.string(), sample_from(TEXTS), ["unseen red words", "!"]),
    "amount": (pa.string(), sample_from(["$1,200.50", "(5)", "12 %", "3 000"]), ["7.5 €"]),
    "time": (pa.timestamp("us"), sample_from(TIMES), [datetime(2031, 1, 1, 0, 0, 0, 5)]),
    "date": (pa.string(), sample_from(["25/04/2024", "13/12/1999"]), ["01/02/2003"]),
    "floats": (pa.list_(pa.float64()), sample_lists(FLOATS), [[9.5]]),
    "tags": (pa.list_(pa.string()), sample_lists(CATEGORIES), [["unseen", "red"]]),
    "point": (POINT, sample_point, [{"x": 9.5, "kind": "unseen"}]),
}
# Fast paths require several columns of one type, so the common types have higher weights.
TYPE_WEIGHTS = dict.fromkeys(COLUMN_TYPES, 1) | {"float": 7, "integer": 3, "category": 4, "tags": 2}


def sample_tables(random):
    """Return the training table and the test table, as Arrow tables."""
    row_count, train, test = random.randint(6, 24), {}, {}
    types = random.choices(list(TYPE_WEIGHTS), TYPE_WEIGHTS.values(), k=random.randint(2, 6))
    for index, type_name in enumerate(types):
        dtype, sample_cell, unseen = COLUMN_TYPES[type_name]
        cells = [sample_cell(random) for _ in range(row_count)]
        test_cells = random.choices([*cells[:3], *unseen], k=5)
        # pandas would round large integers beside NaN, and a null object lacks required keys.
        if type_name not in ("large", "point"):
            if random.random() < 0.4:
                for row in random.sample(range(row_count), row_count // 4):
                    cells[row] = None
            if random.random() < 0.4:
                test_cells[random.randrange(5)] = None
        train[f"{type_name}{index}"] = pa.array(cells, dtype)
        test[f"{type_name}{index}"] = pa.array(cells + test_cells, dtype)
    return pa.table(train), pa.table(test)


def to_records(table):
    """Return records that preserve each column's dtype, as `fit` requires."""
    float32_names = [field.name for field in table.schema if field.type == pa.float32()]
    return [
        row | {name: np.float32(row[name]) for name in float32_names if row[name] is not None}
        for row in table.to_pylist()
    ]


def to_json_records(table):
    def encode(value):
        return value.isoformat() if isinstance(value, datetime) else float(str(value))

    return json.loads(json.dumps(to_records(table), default=encode))


def to_columns(table):
    records = to_records(table)
    return {name: [record[name] for record in records] for name in table.column_names}


def to_chunks(table):
    return pa.concat_tables([table.slice(0, 1), table.slice(1, 0), table.slice(1)])


def write_csv(table, placeholder):
    """Return (CSV text of the scalar columns, table of the nested columns)."""
    nested = [field.name for field in table.schema if pa.types.is_nested(field.type)]
    scalars = table.drop_columns(nested).append_column("row", pa.array(range(len(table))))
    return scalars.to_pandas().to_csv(index=False, na_rep=placeholder), table.select(nested)


def to_csv_rows(table, placeholder=""):
    text, nested = write_csv(table, placeholder)
    rows = zip(csv.DictReader(io.StringIO(text)), nested.to_pylist(), strict=True)
    return [{name: (row | cells)[name] for name in table.column_names} for row, cells in rows]


def to_csv_frame(table):
    text, nested = write_csv(table, "")
    frame = pd.read_csv(io.StringIO(text))
    return frame.join(nested.to_pandas())[table.column_names]


TYPED_CONTAINERS = {
    "records": to_records,
    "columns": to_columns,
    "arrow": to_chunks,
    "pandas": lambda table: table.to_pandas(),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-categorical": lambda table: table.to_pandas(strings_to_categorical=True),
    "polars": pl.from_arrow,
}
# These lose the float32 dtype. A fit on CSV rows also reads blanks as tokens, integers as text.
TEXT_CONTAINERS = {
    "json": to_json_records,
    "read_csv": to_csv_frame,
    "csv rows": to_csv_rows,
    "csv rows with N/A": lambda table: to_csv_rows(table, " N/A"),
}
