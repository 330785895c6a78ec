"""Record-to-probability latency, compared with an all-ONNX pipeline and with our Pipeline."""

from functools import partial

import numpy as np
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skmltransform as sk
from benchmarks.serving import (
    bind_map,
    create_session,
    create_text_session,
    make_messages,
    make_training_data,
)
from benchmarks.timing import compare_functions, print_table

N_CALLS = 50
MODELS = {
    "linear": LogisticRegression(),
    "boosted": HistGradientBoostingClassifier(early_stopping=False, random_state=0),
}


def assert_same_probabilities(actual, expected):
    rows = [list(row.values()) if isinstance(row, dict) else row for row in actual]
    np.testing.assert_allclose(rows, np.vstack(expected), atol=1e-5)


def build_onnx_peer(model, frame, y):
    """Return (a one-record predict function on skl2onnx's graph, the scikit-learn pipeline)."""
    numbers, strings = list(frame.columns[:8]), list(frame.columns[8:])
    prep = make_column_transformer(
        (StandardScaler(), numbers),
        (OneHotEncoder(handle_unknown="ignore"), strings),
        sparse_threshold=0,
    )
    fitted = make_pipeline(prep, clone(model)).fit(frame, y)
    types = [(name, FloatTensorType([None, 1])) for name in numbers]
    types += [(name, StringTensorType([None, 1])) for name in strings]
    graph = convert_sklearn(fitted, initial_types=types, options={type(model): {"zipmap": False}})
    run = create_session(graph).run
    dtypes = dict.fromkeys(numbers, np.float32) | dict.fromkeys(strings, object)

    def predict_one(record):
        inputs = {name: np.array([[record[name]]], dtype) for name, dtype in dtypes.items()}
        return run(["probabilities"], inputs)[0]

    return predict_one, fitted


def compare_predictor(name, pipeline, records, onnx, expected):
    """Yield table rows. `onnx` is fitted separately, so it is checked against `expected`."""
    predictor, sample_records = sk.Predictor.from_pipeline(pipeline, records), records[:N_CALLS]
    predictor_call, title = (
        bind_map(predictor.predict_proba_one, sample_records),
        f"{name}, one record",
    )

    def check_both(our_result, peer_result):
        assert_same_probabilities(our_result, pipeline.predict_proba(sample_records))
        assert_same_probabilities(expected, peer_result)

    yield compare_functions(
        title, predictor_call, "all ONNX", bind_map(onnx, sample_records), 2, check_both, N_CALLS
    )
    pipeline_call = bind_map(lambda record: pipeline.predict_proba([record]), sample_records)
    yield compare_functions(
        title, predictor_call, "Pipeline", pipeline_call, 10, assert_same_probabilities, N_CALLS
    )
    for size in 100, 10_000, 100_000:
        batch = (records * (size // len(records) + 1))[:size]
        our_call, peer_call = (
            partial(model.predict_proba, batch) for model in (predictor, pipeline)
        )
        yield compare_functions(
            f"{name}, {size:,} records",
            our_call,
            "Pipeline",
            peer_call,
            1,
            assert_same_probabilities,
        )


def compare_tabular(seed):
    frame = make_training_data(seed, 20)
    noise = np.random.default_rng(seed + 1).normal(size=len(frame))
    y = (StandardScaler().fit_transform(frame.iloc[:, :3]).sum(1) + noise > 0).astype(int)
    for name, model in MODELS.items():
        prep = sk.MLTransform([sk.ZScore(), sk.Vocabulary()], output="dense")
        # Hold out the timed rows: a training value may equal a threshold, which the peer rounds.
        pipeline = make_pipeline(prep, clone(model)).fit(frame[N_CALLS:], y[N_CALLS:])
        onnx, peer = build_onnx_peer(model, frame[N_CALLS:], y[N_CALLS:])
        expected = peer.predict_proba(frame[:N_CALLS])
        yield from compare_predictor(name, pipeline, frame.to_dict("records"), onnx, expected)


def compare_text(seed):
    texts = make_messages(seed)
    records, y = [{"x": x} for x in texts], [int(len(x) > 100) for x in texts]
    prep = sk.MLTransform([sk.Tokenize(), sk.Vocabulary(), sk.TFIDF(norm="l2")], output="sparse")
    pipeline = make_pipeline(prep, LogisticRegression()).fit(records, y)
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, y)
    run = create_text_session(peer, options={LogisticRegression: {"zipmap": False}}).run

    def predict_one(record):
        return run(["probabilities"], {"x": np.array([[record["x"]]], object)})[0]

    yield from compare_predictor(
        "SMS, linear", pipeline, records, predict_one, peer.predict_proba(texts[:N_CALLS])
    )


def run_predictor(args):
    rows = (
        row
        for compare_models in (compare_tabular, compare_text)
        for row in compare_models(args.seed)
    )
    print_table(["Probabilities", "Predictor", "Beside", "Its time", "Ratio", "Goal"], rows)
