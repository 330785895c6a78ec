"""Beam's recorded outputs, in write mode and in read mode."""

import numpy as np
import pytest

from skmltransform import MLTransform
from tests.helpers import CASES, assert_cell_matches, build_steps


def assert_matches(case, inputs, result, expected):
    assert len(result) == len(expected)
    for index, (record, row, beam_row) in enumerate(zip(inputs, result, expected, strict=True)):
        assert row.keys() == beam_row.keys()
        for name, cell in row.items():
            if name not in case["dtypes"]:
                assert cell == beam_row[name]
            elif name in record and record[name] is None:  # Beam encodes None as an empty array
                assert beam_row[name] == []
                assert cell is None or cell == -1 or np.isnan(cell)
            elif cell is None:  # in a column of lists, a scalar NaN is a missing list
                assert np.isnan(beam_row[name]).tolist() == [True]
            else:
                assert_cell_matches(case, np.atleast_1d(cell).tolist(), beam_row[name])
                if case["dtypes"][name] != "str":
                    output_cell = cell if isinstance(cell, np.ndarray) else result[name][index]
                    assert output_cell.dtype == case["dtypes"][name]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_recorded_case(case, tmp_path):
    writer = MLTransform(build_steps(case), write_artifact_location=tmp_path)
    assert_matches(case, case["fit"], writer.fit_transform(case["fit"]), case["fit_out"])
    reader = MLTransform(read_artifact_location=tmp_path)
    assert_matches(case, case["fit"], reader.transform(case["fit"]), case["fit_out"])
    if case["read"] is not None:
        assert_matches(case, case["read"], reader.transform(case["read"]), case["read_out"])
