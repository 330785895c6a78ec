"""The stress cases that need little memory. `make stress` runs all."""

import sys

import pytest

from tests import stress


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")
@pytest.mark.parametrize("name", [case.__name__ for case in stress.CASES])
def test_case_completes_within_its_memory_limit(name):
    assert stress.run_case(name).startswith(name)
