"""Size thresholds that select between two implementations of one result.

Read them as `thresholds.NAME` at the point of use, and compare them directly, so that the
differential test can lower each one and check that both implementations run.
"""

# How work is split
BLOCK_SIZE = 1 << 18  # values processed at a time, so that temporaries stay in the cache
MIN_PARALLEL_SIZE = 4 * BLOCK_SIZE  # callers multiply their value count by a cost factor
FIRST_ENCODED_BLOCK_SIZE = 20_000  # later blocks are searched in this block's dictionary
MAX_FRAME_COPY_ROWS = 16_384  # a frame of floats is copied at once, not read by column

# The row backend or the batch backend
MAX_ROW_BACKEND_RECORDS = 128
MAX_ROW_BACKEND_STACKED_RECORDS = 24  # if the batch backend can stack every column
MAX_ROW_BACKEND_NUMPY_RECORDS = 8  # if a formula calls NumPy for each value
MAX_ROW_BACKEND_LIST_LENGTH = 512
MAX_ROW_BACKEND_TEXT_LENGTH = 50_000

# Algorithms that depend on the number of distinct values
MIN_SPARSE_KEY_COUNT = 32  # of records in which most keys are absent
MAX_LINEAR_SEARCH_BOUNDARIES = 64
MAX_DENSE_TABLE_ID = 1 << 22  # weights are indexed in an array, and not searched for
MAX_DISTINCT_TIMES_IN_PREFIX = 700  # of 1,000; repeated times are parsed once
MIN_ROWS_PER_TOKEN_PAIR = 32  # all pairs of tokens are listed, and none is hashed
