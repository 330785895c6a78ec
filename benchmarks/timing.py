"""Time several functions round-robin, in one process."""

import math
import time

BUDGET_SECONDS = 0.1  # seconds per function
MIN_ROUNDS = 3  # the first call may spend a second on page faults
SLOW_CALL_SECONDS = 3  # a function slower than this is timed once
MIN_SAMPLE_SECONDS = 0.002  # fast calls are repeated for at least this duration


def time_functions(functions, budget=BUDGET_SECONDS):
    """Return each function's minimum time per call, in seconds.

    The functions run round-robin until each has used `budget` seconds. A fast function runs twice
    per round, so that its time is independent of the preceding function.
    """
    best, elapsed = dict.fromkeys(functions, math.inf), dict.fromkeys(functions, 0.0)
    for round_index in range(100):
        for name, function in functions.items():
            if elapsed[name] < budget or (
                round_index < MIN_ROUNDS and best[name] < SLOW_CALL_SECONDS
            ):
                start = time.perf_counter()
                best[name] = min(best[name], _time_calls(function, 1))
                if best[name] < 0.02:
                    best[name] = min(
                        best[name],
                        _time_calls(function, math.ceil(MIN_SAMPLE_SECONDS / best[name])),
                    )
                elapsed[name] += time.perf_counter() - start
    return best


def _time_calls(function, call_count):
    start = time.perf_counter()
    for _ in range(call_count):
        function()
    return (time.perf_counter() - start) / call_count


def format_duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def print_table(header, rows):
    """Print a Markdown table, flushing each item of `rows` as it is generated."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def format_ratio(ratio, goal):
    """Format `ratio`, in bold if it is below `goal`."""
    text = f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"
    return text if ratio >= goal else f"**{text}**"


def compare_functions(name, function, peer_name, peer_function, goal, check, n_calls=1):
    """Validate the results of both functions with `check`, time them, and return a table row."""
    check(function(), peer_function())
    our_time, peer_time = (
        time / n_calls
        for time in time_functions({"ours": function, "theirs": peer_function}).values()
    )
    return (
        name,
        format_duration(our_time),
        peer_name,
        format_duration(peer_time),
        format_ratio(peer_time / our_time, goal),
        f"{goal:,}x",
    )
