"""Dictionary-encodes arrays, so that later work is done once for each distinct value."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar import parallel, thresholds
from skmltransform.columnar.column import Values


def combine_chunks(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def dictionary_encode(values: Values) -> Values:
    """Return a dictionary array, with the distinct values in order of first occurrence.

    Arrow searches a set twice as fast as it builds one, and threads can share the search. So the
    first block provides the dictionary, and only the values that it lacks are encoded afterwards.
    """
    if isinstance(values, pa.DictionaryArray):
        return values
    block_size = thresholds.FIRST_ENCODED_BLOCK_SIZE
    if len(values) <= block_size:
        return combine_chunks(values.dictionary_encode())
    first_block = combine_chunks(values[:block_size].dictionary_encode())
    dictionary = _cast_views(first_block.dictionary)
    # Arrow sizes its hash table by the length of the set, so repeating it reduces collisions.
    value_set = pa.concat_arrays([dictionary] * 4)

    def search_block(block: slice) -> tuple[Values, Values]:
        block_values = _cast_views(values[block])
        indices = pc.index_in(block_values, value_set)
        if indices.null_count == block_values.null_count:
            return indices, block_values[:0]
        return indices, block_values.take(
            pc.indices_nonzero(pc.and_(indices.is_null(), block_values.is_valid()))
        )

    parts = parallel.map_parallel(search_block, parallel.split_range(len(values)), 8 * len(values))
    indices, remaining = map(pa.concat_arrays, zip(*parts, strict=True))
    if len(remaining):
        encoded = remaining.dictionary_encode()
        is_remaining = pc.and_(indices.is_null(), combine_chunks(values.is_valid()))
        new_indices = pc.add(encoded.indices, pa.scalar(len(dictionary), pa.int32()))
        indices = pc.replace_with_mask(indices, is_remaining, new_indices)
        dictionary = pa.concat_arrays([dictionary, encoded.dictionary])
    return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)


def _cast_views(values: Values) -> Values:
    """Arrow cannot search string views."""
    return combine_chunks(
        values.cast(pa.large_string()) if values.type == pa.string_view() else values
    )


def dictionary_decode(values: Values) -> Values:
    """Decode a dictionary array, and return any other array unchanged."""
    return values.dictionary_decode() if isinstance(values, pa.DictionaryArray) else values
