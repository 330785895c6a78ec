"""Latency of one record and small batches, compared with ONNX Runtime and ColumnTransformer."""

import compileall
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import scipy.sparse
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import skmltransform
import skmltransform as sk
from benchmarks import checks, inputs
from benchmarks.timing import format_duration, format_ratio, print_table, time_functions
from skmltransform import MLTransform, Vocabulary, ZScore

SIZES = [1, 8, 64, 512, 4096]


def make_training_data(seed, n_tokens, n_numbers=8, n_categories=4):
    """Return numeric and categorical columns. Column "c3" has `n_tokens` distinct values."""
    rng = np.random.default_rng(seed)
    frame = inputs.make_mixed(
        rng, max(n_tokens, max(SIZES)), 20, n_numbers, n_categories
    ).to_pandas()
    return frame.assign(c3=[f"token{n % n_tokens}" for n in rng.permutation(len(frame))])


def create_session(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # fastest for small inputs, and avoids spin-waiting
    return onnxruntime.InferenceSession(
        graph.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def build_onnx_peer(fitted, numbers, strings):
    """Return a function that runs skl2onnx's graph of `fitted` on a list of records."""
    types = [(name, FloatTensorType([None, 1])) for name in numbers]
    types += [(name, StringTensorType([None, 1])) for name in strings]
    session = create_session(convert_sklearn(fitted, initial_types=types))
    dtypes = dict.fromkeys(numbers, np.float32) | dict.fromkeys(strings, object)

    def run(records):
        inputs_by_name = {
            n: np.array([r[n] for r in records], dtype)[:, None] for n, dtype in dtypes.items()
        }
        return session.run(None, inputs_by_name)[0]

    return run


def _as_matrix(result):
    return [list(result.values())] if isinstance(result, dict) else result


def run_latency(args):
    def generate_rows(n_tokens, n_numbers, n_categories, directory):
        frame = make_training_data(args.seed, n_tokens, n_numbers, n_categories)
        numbers, strings = list(frame.columns[:n_numbers]), list(frame.columns[n_numbers:])
        steps = [ZScore(), Vocabulary()]
        MLTransform(steps, output="dense", one_hot=False).fit(frame).save(directory)
        estimator, dict_estimator = (
            MLTransform(read_artifact_location=directory),
            MLTransform(steps).fit(frame),
        )
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        peer_estimator = make_column_transformer(
            (StandardScaler(), numbers), (encoder, strings)
        ).fit(frame)
        onnx, records = (
            build_onnx_peer(peer_estimator, numbers, strings),
            frame[: max(SIZES)].to_dict("records"),
        )
        calls = [("transform_one", 1, (15, 1000))]
        calls += [(f"transform, {n:,}", n, (2 if n == 1 else 1, 1)) for n in SIZES]
        for name, n, goals in calls:
            method, batch = name.split(",")[0], records[:n]
            argument = batch[0] if method == "transform_one" else batch
            functions = {
                "matrix": partial(getattr(estimator, method), argument),
                "dicts": partial(getattr(dict_estimator, method), argument),
                "onnx": partial(onnx, batch),
                "sklearn": lambda batch=batch: peer_estimator.transform(pd.DataFrame(batch)),
            }
            results = {label: _as_matrix(call()) for label, call in functions.items()}
            for our_output, peer in product(("matrix", "dicts"), ("onnx", "sklearn")):
                checks.assert_same_groups(results[our_output], results[peer])
            times = time_functions(functions)
            our_time = max(times["matrix"], times["dicts"])
            ratios = map(
                format_ratio, (times["onnx"] / our_time, times["sklearn"] / our_time), goals
            )
            yield (
                len(frame.columns),
                f"{n_tokens:,}",
                name,
                *map(format_duration, times.values()),
                *ratios,
            )

    header = ["Fields", "Tokens", "Call", "Matrix", "Dicts", "ONNX Runtime", "ColumnTransformer"]
    with tempfile.TemporaryDirectory() as directory:
        shapes = (
            (20, 6, 8),
            (20, 8, 4),
            (1_000_000, 8, 4),
        )  # the first is the Adult data set's shape
        rows = (row for shape in shapes for row in generate_rows(*shape, directory))
        print_table([*header, "vs ONNX", "vs ColumnTransformer"], rows)


def make_messages(seed):
    """Return texts with about the row, word and vocabulary counts of the SMS Spam Collection."""
    return inputs.make_texts(np.random.default_rng(seed), 5574, 15, 10_000)["x"].to_pylist()


def create_text_session(estimator, **options):
    """Create a session with the "C" locale, which is available on every system."""
    options = {TfidfVectorizer: {"locale": "C"}} | options.get("options", {})
    types = [("x", StringTensorType([None, 1]))]
    return create_session(convert_sklearn(estimator, initial_types=types, options=options))


def bind_map(function, items):
    """Return a callable that applies `function` to all `items`, to time the average call."""
    return lambda: list(map(function, items))


def run_lists_and_text(args):
    def generate_rows():
        texts = make_messages(args.seed)
        steps = [sk.Tokenize(), Vocabulary(), sk.TFIDF(norm="l2")]
        estimator, peer_estimator = (
            MLTransform(steps, output="sparse").fit({"x": texts}),
            TfidfVectorizer().fit(texts),
        )
        session, sample_texts = create_text_session(peer_estimator), texts[:200]
        calls = [
            bind_map(estimator.transform_one, [{"x": text} for text in sample_texts]),
            bind_map(
                lambda text: session.run(None, {"x": np.array([[text]], object)})[0], sample_texts
            ),
        ]
        checks.assert_same_columns(scipy.sparse.vstack(calls[0]()), np.vstack(calls[1]()))
        our_time, peer_time = (
            time / len(sample_texts) for time in time_functions(dict(enumerate(calls))).values()
        )
        yield (
            "a message to tf-idf",
            format_duration(our_time),
            "ONNX Runtime",
            format_duration(peer_time),
            format_ratio(peer_time / our_time, 2),
        )
        rng = np.random.default_rng(args.seed)
        records = inputs.make_numbers(rng, 200, 10).to_pylist()
        for record in records:
            size = rng.integers(1, 13)
            record |= {
                "v": rng.random(size).tolist(),
                "ids": rng.choice(list("abcdef"), size).tolist(),
            }
        scale = ZScore(list(records[0])[:10])
        list_steps = {
            "Pool": [sk.Pool("v")],
            "Pad": [sk.Pad("v", 12)],
            "Vocabulary, Pad": [Vocabulary("ids"), sk.Pad("ids", 12)],
        }
        for (name, extra), output in product(list_steps.items(), ("dense", "auto")):
            fits = (
                MLTransform([scale, *e], output=output, remainder="drop").fit(records)
                for e in (extra, [])
            )
            times = time_functions(
                {n: bind_map(fit.transform_one, records) for n, fit in enumerate(fits)}
            )
            our_time, baseline_time = (time / len(records) for time in times.values())
            yield (
                f"10 scalars and {name}, {output}",
                format_duration(our_time),
                "no list",
                format_duration(baseline_time),
                format_ratio(baseline_time / our_time, 1 / 3),
            )

    print_table(["transform_one", "Ours", "Beside", "Its time", "Ratio"], generate_rows())


def run_sizes(args):
    """Time `transform` on increasing batch sizes, across the thresholds between backends."""
    frame = make_training_data(args.seed, 20).assign(x=make_messages(args.seed)[: max(SIZES)])
    records, counts = frame.to_dict("records"), [1, 2, 8, 24, 25, 64, 128, 129, 512, 4096]
    chains = {
        "scalars": [ZScore(), Vocabulary(list(frame.columns[8:12]))],
        "buckets": [sk.Bucketize(None, 10), sk.HashStrings(list(frame.columns[8:12]), 99)],
        "text": [sk.Tokenize("x"), Vocabulary("x"), sk.TFIDF("x")],
    }

    def generate_rows():
        for name, steps in chains.items():
            output = "sparse" if name == "text" else "dense"
            fitted = MLTransform(steps, output=output, one_hot=False, remainder="drop").fit(frame)
            times = time_functions({n: partial(fitted.transform, records[:n]) for n in counts})
            yield name, *map(format_duration, times.values())

    print_table(["Records", *map(str, counts)], generate_rows())


def run_start_up(args):
    def generate_rows(directory):
        column = make_training_data(args.seed, 1_000_000)[["c3"]]
        estimator, peer_estimator = (
            MLTransform([Vocabulary()]).fit(column),
            OrdinalEncoder().fit(column),
        )
        path, record = Path(directory, "encoder.joblib"), {"c3": "token7"}
        for name, our_call, peer_call in [
            (
                "save",
                partial(estimator.save, directory),
                partial(joblib.dump, peer_estimator, path),
            ),
            ("load", partial(MLTransform.load, directory), partial(joblib.load, path)),
            (
                "load and answer once",
                lambda: MLTransform.load(directory).transform_one(record),
                lambda: joblib.load(path).transform(pd.DataFrame([record])),
            ),
        ]:
            our_time, peer_time = time_functions({"ours": our_call, "theirs": peer_call}).values()
            yield (
                name,
                format_duration(our_time),
                format_duration(peer_time),
                format_ratio(peer_time / our_time, 2 if " " not in name else 0),
            )

    with tempfile.TemporaryDirectory() as directory:
        print_table(
            ["A million tokens", "Ours", "joblib, OrdinalEncoder", "Ratio"],
            generate_rows(directory),
        )
    compileall.compile_dir(Path(skmltransform.__file__).parent, quiet=1)  # as pip does
    overheads = [
        float(subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT])) for _ in range(7)
    ]
    print(f"\nImporting adds {statistics.median(overheads):.1%} to importing the dependencies.")


IMPORT_SCRIPT = """
import time
start = time.perf_counter()
import joblib, numpy, pandas, pyarrow, scipy, sklearn
middle = time.perf_counter()
import skmltransform
print((time.perf_counter() - middle) / (middle - start))
"""
