"""Fit and transform on data in memory."""

import functools
import time

import numpy as np

from benchmarks import checks
from benchmarks.inputs import CONTAINERS
from benchmarks.timing import (
    SLOW_CALL_SECONDS,
    format_duration,
    format_ratio,
    print_table,
    time_functions,
)
from benchmarks.workloads import HEADLINES, WORKLOADS, make_embeddings_workload


@functools.lru_cache(1)
def _get_input(make_input, n_rows, seed):
    return make_input(np.random.default_rng(seed), n_rows)


def measure_workload(
    workload, n_rows, container, seed, phases=("fit_transform",), peers=None, **options
):
    """Return (our time per phase, each peer's time per phase), in seconds."""
    data = CONTAINERS[container](_get_input(workload.make_input, n_rows, seed))
    y = workload.make_labels(n_rows, seed)
    estimator, peers = workload.make_estimator(**options), peers or workload.peers
    result, slow_times = estimator.fit_transform(data, *y), {}
    for peer in peers:
        peer.tune(data)
        start = time.perf_counter()
        expected = peer.fit_transform(data, *y)
        if (seconds := time.perf_counter() - start) > SLOW_CALL_SECONDS:
            slow_times[peer, "fit_transform"] = seconds
        if workload.has_label:  # the libraries use different cross-validation folds
            result, expected = estimator.transform(data), peer.transform(data)
        workload.check(result, expected)
    del result, expected
    calls = {
        (model, phase): functools.partial(getattr(model, phase), data, *y * ("fit" in phase))
        for model in [estimator, *peers]
        for phase in phases
    }
    times = slow_times | time_functions(
        {key: call for key, call in calls.items() if key not in slow_times}
    )
    return [times[estimator, p] for p in phases], [
        [times[peer, p] for p in phases] for peer in peers
    ]


def run_headlines(args):
    bars = []

    def generate_rows():
        for name, workload, n_rows, container, targets in HEADLINES:
            if args.only in name:
                goals = {p: t for p, t in zip(workload.peers, targets, strict=False) if t}
                (our_time,), peer_times = measure_workload(
                    workload, n_rows, container, args.seed, peers=list(goals)
                )
                for (peer, target), (peer_time,) in zip(goals.items(), peer_times, strict=True):
                    bars.append(
                        (f"{name}, {container} vs {peer.name}", peer_time / our_time, target)
                    )
                    ratio = format_ratio(peer_time / our_time, target)
                    yield (
                        name,
                        container,
                        format_duration(our_time),
                        peer.name,
                        format_duration(peer_time),
                        ratio,
                        f"{target}x",
                    )

    print_table(["Work", "Container", "Ours", "Peer", "Its time", "Ratio", "Goal"], generate_rows())
    if args.chart:
        _draw_chart(bars, args.chart)


def _draw_chart(bars, path):
    from matplotlib.figure import Figure

    labels, ratios, goals = zip(*bars, strict=True)
    axes = Figure((9, 0.24 * len(bars) + 1), layout="constrained").subplots()
    positions, meets_goal = np.arange(len(bars)), np.array(ratios) >= goals
    axes.hlines(positions, 1, ratios, color="#c8ccd2", zorder=1)
    for mask, color, label in (
        (meets_goal, "#2a6fbb", "meets its goal"),
        (~meets_goal, "#d9730d", "misses it"),
    ):
        axes.scatter(np.array(ratios)[mask], positions[mask], color=color, label=label)
    axes.scatter(goals, positions, marker="|", color="black", label="goal")
    axes.axvline(1, color="#8c96a3", linewidth=1)
    axes.set(
        xscale="log", xlabel="times as fast as the peer, fit plus transform", ylim=(len(bars), -1)
    )
    axes.set_xticks([0.5, 1, 2, 5, 10, 20, 50], ["0.5", "1", "2", "5", "10", "20", "50"])
    axes.set_yticks(positions, labels, fontsize="small")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    axes.figure.savefig(path, dpi=100)


DEFAULT_CONTAINERS = ["pandas", "polars", "arrow", "records", "columns", "C array", "F array"]
PHASES = ["fit", "transform", "fit_transform"]


def _format_ratios(workload, n_rows, container, seed, phases, **options):
    """Yield the ratio to the fastest peer in each phase. Stateless peers are skipped for fit."""
    our_times, peer_times = measure_workload(workload, n_rows, container, seed, phases, **options)
    for index, phase in enumerate(phases):
        pairs = zip(workload.peers, peer_times, strict=True)
        candidates = [
            (times[index], peer.name) for peer, times in pairs if peer.learns or phase != "fit"
        ]
        if candidates:
            yield format_ratio(min(candidates)[0] / our_times[index], 1) + "ᴾ" * (
                min(candidates)[1] == "Polars"
            )
        else:
            yield format_duration(our_times[index])


def _select_workloads(args):
    if args.embedding_model:
        return [("SentenceTransformerEmbeddings", make_embeddings_workload(args.embedding_model))]
    return ((name, workload) for name, workload in WORKLOADS.items() if args.only in name)


def run_containers(args):
    """Time each transform on each container. A table cell has one ratio per phase."""
    print(
        "\nRatios are to the fastest peer; ᴾ marks Polars. If no peer fits, a fit shows its time."
    )

    def generate_rows(n_rows):
        for name, workload in _select_workloads(args):
            data = _get_input(workload.make_input, n_rows, args.seed)
            cells = [
                " / ".join(_format_ratios(workload, n_rows, container, args.seed, args.phases))
                if workload.supports_container(container, data)
                else ""
                for container in args.containers
            ]
            yield name, *cells

    for n_rows in args.rows:
        print_table(
            [f"{n_rows:,} rows: {' / '.join(args.phases)}", *args.containers], generate_rows(n_rows)
        )


def run_outputs(args):
    """Time the numeric transforms with matrix output. scikit-learn's output is always dense."""
    cells = [(n_rows, output) for n_rows in args.rows for output in ("dense", "sparse")]

    def generate_rows():
        for name, workload in _select_workloads(args):
            if (
                not workload.options
                and workload.peers[0].name == "scikit-learn"
                and workload.check is not checks.assert_same_lists
            ):
                workload = workload._replace(peers=workload.peers[:1])
                options = {"phases": args.phases, "one_hot": False}
                ratios = (
                    _format_ratios(workload, n, "pandas", args.seed, output=o, **options)
                    for n, o in cells
                )
                yield name, *map(" / ".join, ratios)

    print_table(
        [" / ".join(args.phases), *(f"{n:,} rows, {output}" for n, output in cells)],
        generate_rows(),
    )
