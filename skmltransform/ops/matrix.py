"""Assembles matrix blocks into a dense array or a CSR matrix, for a batch or for records."""

import copy
import functools
import struct
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, groupby
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import get_config

from skmltransform.columnar import parallel, thresholds
from skmltransform.columnar.column import MAX_BYTES, Array, allocate
from skmltransform.errors import InputError
from skmltransform.ops.codegen import FunctionBuilder
from skmltransform.ops.matrix_blocks import CsrArrays, Indicator, ListValues, MatrixBlock, Value
from skmltransform.ops.weights import choose_index_dtype

# A block and its output for a batch: its values (2-D), its ids (1-D) or its sparse entries.
type BlockValues = tuple[MatrixBlock, Any]
# Calls a function on each block's output once it is computed. Returns the results in any order.
type BlockMapper = Callable[[Callable[[BlockValues], Any]], list[Any]]


class _Matrix:
    def __init__(self, blocks: Sequence[MatrixBlock], dtype: np.dtype[Any]) -> None:
        self.blocks, self.dtype = blocks, dtype
        self.width = blocks[-1].start + blocks[-1].width
        self._has_only_values = all(isinstance(block, Value) for block in blocks)


class DenseMatrix(_Matrix):
    def check_size(self, row_count: int) -> None:
        if (size := row_count * self.width * self.dtype.itemsize) > MAX_BYTES:
            raise InputError(
                f"A dense result of {row_count:,} x {self.width:,} takes {size / 2**30:,.1f} GiB, "
                f'above the limit of {MAX_BYTES // 2**30} GiB. Use output="sparse", or fewer rows.'
            )

    def from_blocks(self, row_count: int, map_blocks: BlockMapper) -> Array:
        self.check_size(row_count)
        # Column-major, so that each block is contiguous in memory.
        if self._has_only_values and (size := row_count * self.width) >= thresholds.BLOCK_SIZE:
            matrix = allocate(size, self.dtype).reshape(self.width, row_count).T
        else:
            matrix = np.zeros((row_count, self.width), self.dtype, "F")

        def write_block(part: BlockValues) -> None:
            block, entries = part
            target = matrix[:, block.start : block.start + block.width]
            if isinstance(entries, CsrArrays):
                rows = np.arange(row_count).repeat(np.diff(entries.offsets))
                target[rows, entries.indices] = entries.data
            elif isinstance(block, Value):
                target[...] = entries
            else:
                rows = (entries >= 0).nonzero()[0]
                target[rows, entries[rows]] = 1

        map_blocks(write_block)
        return matrix

    def emit_row(self, code: FunctionBuilder, cells: Sequence[str]) -> str:
        """Return the expression for the bytes of one row."""
        self.check_size(1)
        size, char = self.dtype.itemsize, self.dtype.char
        row = code.assign(f"bytearray({self.width * size:d})")
        pack_value = code.bind(struct.Struct("=" + char).pack_into)
        pairs = zip(self.blocks, cells, strict=True)
        for are_values, group in groupby(pairs, lambda pair: isinstance(pair[0], Value)):
            members = list(group)
            if are_values:
                pack = struct.Struct(f"={sum(block.width for block, _ in members)}{char}").pack_into
                values = ("*" * isinstance(block, ListValues) + cell for block, cell in members)
                code.lines.append(code.call(pack, row, f"{members[0][0].start * size:d}", *values))
            for block, cell in () if are_values else members:
                call_prefix = f"{pack_value}({row}, {block.start * size:d} + {size:d} *"
                if isinstance(block, Indicator):
                    code.lines.append(f"if {cell} >= 0: {call_prefix} {cell}, 1)")
                else:
                    code.lines.append(f"for i, x in zip(*{cell}): {call_prefix} i, x)")
        return row

    def wrap_row(self, code: FunctionBuilder, row: str) -> str:
        return code.call(np.ndarray, code.bind((1, self.width)), code.bind(self.dtype), row)

    def from_rows(self, rows: Sequence[bytearray]) -> Array:
        return np.ndarray((len(rows), self.width), self.dtype, bytearray().join(rows))


class SparseMatrix(_Matrix):
    """Builds a CSR matrix without a dense intermediate."""

    def check_size(self, row_count: int) -> None:
        return

    def from_blocks(self, row_count: int, map_blocks: BlockMapper) -> Any:
        parts = sorted(map_blocks(lambda part: part), key=lambda x: (x[0].start, x[0].width))
        matrices = []
        for is_ragged, group in groupby(parts, lambda part: isinstance(part[1], CsrArrays)):
            if is_ragged:
                matrices += [
                    self._build_csr(row_count, block.width, entries) for block, entries in group
                ]
            else:
                matrices.append(self._build_fixed_width_csr(row_count, list(group)))
        return (
            matrices[0] if len(matrices) == 1 else scipy.sparse.hstack(matrices, "csr", self.dtype)
        )

    def _build_fixed_width_csr(self, row_count: int, parts: list[BlockValues]) -> Any:
        """Return the CSR matrix of adjacent blocks that have a fixed number of entries per row."""
        first, last = parts[0][0], parts[-1][0]
        row_size = sum(block.width if isinstance(block, Value) else 1 for block, _ in parts)
        data = allocate(row_count * row_size, self.dtype).reshape(row_count, row_size)
        indices = allocate(row_count * row_size, np.int32).reshape(row_count, row_size)

        def write_rows(rows: slice) -> None:
            offset = 0
            for block, entries in parts:
                start, values = block.start - first.start, entries[rows]
                if isinstance(block, Value):
                    stop = offset + block.width
                    data[rows, offset:stop] = values
                    indices[rows, offset:stop] = np.arange(start, start + block.width)
                    offset = stop
                else:
                    data[rows, offset] = values >= 0
                    indices[rows, offset] = np.maximum(values, 0) + start
                    offset += 1

        rows_per_task = max(4096, thresholds.BLOCK_SIZE // max(1, row_size))
        parallel.map_parallel(write_rows, parallel.split_range(row_count, rows_per_task), data.size)
        entries = CsrArrays(data.ravel(), indices.ravel(), np.arange(row_count + 1) * row_size)
        matrix = self._build_csr(row_count, last.start + last.width - first.start, entries)
        if not entries.data.all():
            matrix.eliminate_zeros()
        return matrix

    def _build_csr(self, row_count: int, width: int, entries: CsrArrays) -> Any:
        index_dtype = choose_index_dtype(len(entries.data))
        data = entries.data.astype(self.dtype, copy=False)
        indices = entries.indices.astype(index_dtype, copy=False)
        return _get_csr_type()(
            (data, indices, entries.offsets.astype(index_dtype)), (row_count, width)
        )

    def emit_row(self, code: FunctionBuilder, cells: Sequence[str]) -> str:
        """Return the expression for the column indices and the values of one row."""
        code.lines.append("indices = []; data = []")
        for block, x in zip(self.blocks, cells, strict=True):
            start = f"{block.start:d}"
            if isinstance(block, ListValues):
                line = (
                    f"indices += [i for i, x in enumerate({x}, {start}) if x]; "
                    f"data += filter(None, {x})"
                )
            elif isinstance(block, Value):
                line = f"if {x}: indices.append({start}); data.append({x})"
            elif isinstance(block, Indicator):
                line = f"if {x} >= 0: indices.append({start} + {x}); data.append(1.0)"
            else:
                indices = f"[i + {start} for i in {x}[0]]" if block.start else f"{x}[0]"
                line = f"indices += {indices}; data += {x}[1]"
            code.lines.append(line)
        return "indices, data"

    def wrap_row(self, code: FunctionBuilder, row: str) -> str:
        return code.call(self._build_from_lists, f"*{row}", f"[0, len({row}[0])]")

    def from_rows(self, rows: Sequence[tuple[list[int], list[float]]]) -> Any:
        indices, data = zip(*rows, strict=True)
        offsets = [0, *accumulate(map(len, indices))]
        return self._build_from_lists(
            [*chain.from_iterable(indices)], [*chain.from_iterable(data)], offsets
        )

    def _build_from_lists(self, indices: list[int], data: list[float], offsets: list[int]) -> Any:
        """Fill a copy of an empty matrix: the constructor's checks would take most of the time."""
        matrix = copy.copy(_get_empty_matrix(_get_csr_type(), len(offsets) - 1, self.width))
        matrix.data, matrix.indices = np.array(data, self.dtype), np.array(indices, np.int32)
        matrix.indptr = np.array(offsets, np.int32)
        return matrix


@functools.lru_cache(1024)
def _get_empty_matrix(csr_type: Any, row_count: int, width: int) -> Any:
    return csr_type((row_count, width))


def _get_csr_type() -> Any:
    use_sparray = get_config()["sparse_interface"] == "sparray"
    return scipy.sparse.csr_array if use_sparray else scipy.sparse.csr_matrix
