"""Sizes past which graphkit refuses or stops tracking. docs/limits.md explains each."""

MAX_TEXT_BYTES = 256 * 2**20
MAX_NODES = 2_000_000
MAX_NESTING = 30  # Protobuf stops at 100 nested messages, and each subgraph takes three.
MAX_RANK = 64  # NumPy's own limit.
MAX_TRACKED_ELEMENTS = 128
MAX_FOLDED_BYTES = 4096
MAX_EXPRESSION_SIZE = 400
MAX_SIZE_PERIOD = 2**14
MAX_SOLVED_SIZE = 2**28
MAX_SOLVED_DEMANDS = 5_000
MAX_FILL_BYTES = 2**31
MAX_VERIFY_LOOP_TRIPS = 100_000
MAX_VERIFY_INPUT_BYTES = 2**30
MAX_VERIFY_VALUE_BYTES = 2**32
MAX_BUILT_IN_BYTES = 2**26
MAX_TRIAL_WEIGHT_BYTES = 2**31
