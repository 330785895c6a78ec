"""`skmltransform.beam`."""

import collections
import pickle
import runpy
import typing
import uuid

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import window

import skmltransform as sk
from skmltransform import beam as skbeam
from skmltransform.adapters.dispatch import as_table
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.beam import MLTransform
from skmltransform.engines.beam import MergeFn
from skmltransform.planner.passes import scan_batch
from skmltransform.planner.scheduler import advance_plan
from tests import engine_data
from tests.helpers import CASES, ROOT, assert_cell_matches, build_steps, run_python

TWO_PROCESSES = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
Point = collections.namedtuple("Point", "x")


def write_element(element, directory):
    with open(directory / uuid.uuid4().hex, "wb") as file:
        pickle.dump(element, file)


@pytest.fixture
def run_pipeline(tmp_path):
    """Return a function that runs a pipeline and returns the elements of each output."""

    def run_pipeline(elements, transform, flags=()):
        with beam.Pipeline(FnApiRunner(), PipelineOptions(list(flags))) as pipeline:
            outputs = pipeline | beam.Create(elements) | transform
            directories = []
            for index, output in enumerate(outputs if isinstance(outputs, tuple) else [outputs]):
                directories.append(tmp_path / uuid.uuid4().hex)
                directories[-1].mkdir()
                _ = output | f"Write{index}" >> beam.Map(write_element, directories[-1])
        return [[pickle.loads(path.read_bytes()) for path in f.iterdir()] for f in directories]

    return run_pipeline


def check_case(case, run_pipeline, directory, flags=()):
    writer = MLTransform(
        write_artifact_location=str(directory), transforms=build_steps(case, skbeam)
    )
    for mode in ["fit", "read"] if case["read"] else ["fit"]:
        transform = writer if mode == "fit" else MLTransform(read_artifact_location=str(directory))
        (rows,) = run_pipeline(
            [{**record, "row": n} for n, record in enumerate(case[mode])], transform, flags
        )
        rows.sort(key=lambda row: row.row)
        for row, expected in zip(rows, case[f"{mode}_out"], strict=True):
            assert isinstance(row, beam.Row)
            assert row._asdict().keys() == {*expected, "row"}
            for name, value in expected.items():
                cell, dtype = getattr(row, name), case["dtypes"].get(name)
                if dtype is None:
                    assert cell == value
                    continue
                assert (cell.ndim, cell.dtype) == (1, object if dtype == "str" else dtype)
                assert_cell_matches(
                    case, [x.decode() for x in cell] if dtype == "str" else cell, value
                )


def test_groups_and_shared_categories(run_pipeline, tmp_path):
    records = [{"g": g, "h": ["b"], "x": x} for g, x in [("a", 1), ("a", 3), ("b", 5), ("b", 9)]]
    categories = sk.Vocabulary(["g", "h"], top_k=1, min_df=2, shared=True, as_category=True)
    steps = [sk.ZScore(["x"], by="g"), categories]
    (rows,) = run_pipeline(
        records, MLTransform(write_artifact_location=str(tmp_path / "a"), transforms=steps)
    )
    actual = sorted((list(row.g), list(row.h), list(row.x)) for row in rows)
    assert actual == [(g, [b"b"], [x]) for g in ([], [b"b"]) for x in (-1, 1)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_recorded_case(case, run_pipeline, tmp_path):
    check_case(case, run_pipeline, tmp_path)


@pytest.mark.parametrize("name", ["chain_ngrams_vocabulary_tfidf", "chain_mixed_columns"])
def test_recorded_case_on_two_processes(name, run_pipeline, tmp_path):
    check_case(
        next(case for case in CASES if case["name"] == name), run_pipeline, tmp_path, TWO_PROCESSES
    )


def test_every_transform_in_several_passes(run_pipeline, tmp_path):
    writer = MLTransform(write_artifact_location=tmp_path, transforms=engine_data.STEPS)
    run_pipeline(engine_data.RECORDS, writer, ["--direct_num_workers=3"])
    engine_data.assert_same_fit(tmp_path)


def test_quantiles_from_three_workers_stay_within_epsilon(run_pipeline, tmp_path):
    writer = MLTransform(write_artifact_location=tmp_path).with_transform(sk.Bucketize(None, 4))
    records = [{"x": part} for part in np.split(engine_data.RANKS, 30)]
    run_pipeline(records, writer, ["--direct_num_workers=3"])
    engine_data.assert_within_epsilon(sk.MLTransform.load(tmp_path).named_transforms_.bucketize)


def test_read_mode_keeps_windows_and_timestamps(run_pipeline, tmp_path):
    sk.MLTransform([sk.ZScore()], output="dense").fit({"x": [1, 3]}).save(tmp_path)

    def describe_row(row, time=beam.DoFn.TimestampParam, element_window=beam.DoFn.WindowParam):
        return float(element_window.start), float(time), row.x.tolist()

    transform = (
        beam.Map(lambda element: window.TimestampedValue(element, element.x))
        | beam.WindowInto(window.FixedWindows(10))
        | MLTransform(read_artifact_location=tmp_path)
        | beam.Map(describe_row)
    )
    (rows,) = run_pipeline([Point(2), beam.Row(x=5), Point(12)], transform)
    assert sorted(rows) == [(0, 2, [0]), (0, 5, [3]), (10, 12, [10])]


def get_window_metadata(
    row,
    time=beam.DoFn.TimestampParam,
    element_window=beam.DoFn.WindowParam,
    pane=beam.DoFn.PaneInfoParam,
):
    return (
        float(element_window.start),
        float(element_window.end),
        float(time),
        pane.timing,
        pane.index,
    )


def assign_windows(windows):
    add_timestamp = beam.Map(lambda record: window.TimestampedValue(record, record["at"]))
    return add_timestamp | beam.WindowInto(windows)


def group_in_windows(windows):
    groups = beam.GroupBy(lambda _: 0) | beam.MapTuple(
        lambda _, elements: {"at": len(list(elements))}
    )
    return assign_windows(windows) | groups


SLIDING = window.SlidingWindows(25, 10)  # each timestamp is in two or three windows


@pytest.mark.parametrize("mode", ["read", "write"])
@pytest.mark.parametrize(
    "make_upstream",
    [
        lambda: assign_windows(SLIDING),
        lambda: group_in_windows(SLIDING),
        lambda: group_in_windows(window.Sessions(10)),
    ],
    ids=["sliding", "grouped", "sessions"],
)
def test_each_row_stays_in_its_window_and_pane(make_upstream, mode, run_pipeline, tmp_path):
    sk.MLTransform([sk.ZScore("at")]).fit({"at": [1, 3]}).save(tmp_path)
    step = MLTransform(**{f"{mode}_artifact_location": tmp_path})
    step = step.with_transform(sk.ZScore("at")) if mode == "write" else step
    records = [{"at": 100}, {"at": 107}, {"at": 150}]
    (expected,) = run_pipeline(records, make_upstream() | beam.Map(get_window_metadata))
    (actual,) = run_pipeline(records, make_upstream() | step | beam.Map(get_window_metadata))
    assert sorted(actual) == sorted(expected)


@pytest.mark.parametrize(
    ("make_upstream", "mean"),
    [
        (lambda: assign_windows(SLIDING), 103.5),
        (lambda: assign_windows(SLIDING) | beam.Map(lambda x, _=beam.DoFn.WindowParam: x), 103.5),
        (lambda: assign_windows(window.Sessions(10)), 103.5),
        (lambda: group_in_windows(SLIDING), 5 / 3),
    ],
    ids=["sliding", "copied", "sessions", "grouped"],
)
def test_the_fit_counts_an_element_once(make_upstream, mean, run_pipeline, tmp_path):
    step = MLTransform(write_artifact_location=tmp_path, transforms=[sk.ZScore("at")])
    run_pipeline([{"at": 100}, {"at": 107}], make_upstream() | step)
    fitted = sk.MLTransform.load(tmp_path).named_transforms_.zscore
    assert fitted.mean_ == {"at": pytest.approx(mean)}


@pytest.mark.parametrize(
    ("step", "invalid_value", "handling_options", "message"),
    [
        (sk.ZScore("x"), "oops", {"threshold": 0.4}, "1 of a window's 2 records .* threshold"),
        (sk.ZScore("x"), "oops", {"exc_class": KeyError}, "holds text"),
        (sk.ZScore("x", suffix="_z"), {"x": 1, "x_z": 1}, None, "x_z"),
        (sk.TFIDF("x", 3), 7, None, "below vocab_size"),
        (sk.HashStrings("x", 9), {"x": [[1]]}, {"threshold": 0}, "threshold"),
    ],
)
def test_a_failed_job_preserves_the_existing_artifact(
    step, invalid_value, handling_options, message, run_pipeline, tmp_path
):
    sk.MLTransform([sk.ZScore("old")]).fit({"old": [1, 3]}).save(tmp_path)
    writer = MLTransform(write_artifact_location=tmp_path, transforms=[step])
    writer = writer.with_exception_handling(**handling_options) if handling_options else writer
    with pytest.raises(Exception, match=message):
        run_pipeline(
            [{"x": 1}, invalid_value if isinstance(invalid_value, dict) else {"x": invalid_value}],
            writer,
        )
    assert sk.MLTransform.load(tmp_path).transform_one({"old": 3}) == {"old": 1}


class FailingTransform(sk.ColumnTransform):
    def kernel(self):
        return sk.Arithmetic(lambda x: 1 // 0)


def test_a_failure_after_the_fit_writes_no_artifact(run_pipeline, tmp_path):
    with pytest.raises(Exception, match="by zero"):
        run_pipeline(
            [{"x": 1}],
            MLTransform(write_artifact_location=tmp_path, transforms=[FailingTransform("x")]),
        )
    with pytest.raises(FileNotFoundError):
        sk.MLTransform.load(tmp_path)


def test_failed_records_within_the_threshold_keep_their_windows(run_pipeline, tmp_path):
    step = MLTransform(write_artifact_location=tmp_path, transforms=[sk.ZScore("x")])
    records = [{"at": 100, "x": 5}, {"at": 101, "x": "oops"}]
    succeeded, failed = run_pipeline(
        records, assign_windows(SLIDING) | step.with_exception_handling(threshold=0.5)
    )
    assert (len(succeeded), len(failed)) == (3, 3)
    assert sk.MLTransform.load(tmp_path).named_transforms_.zscore.mean_ == {"x": 5}


def test_a_merge_changes_only_its_first_accumulator():
    combine_fn, plan = MergeFn(), sk.ZScore()._create_plan()
    accumulators = [scan_batch(plan, BatchEvaluator(as_table({"x": [x]}))) for x in (1, 5)]
    snapshot = pickle.dumps(accumulators)
    added = combine_fn.add_input(
        combine_fn.add_input(combine_fn.create_accumulator(), accumulators[0]), accumulators[1]
    )
    merged = combine_fn.merge_accumulators([combine_fn.create_accumulator(), *accumulators])
    for total in added, merged:
        assert advance_plan(plan, total).get_learned_values("mean") == {"x": 3}
    assert pickle.dumps(accumulators) == snapshot


class Visit(typing.NamedTuple):
    id: int
    x: float
    note: typing.Optional[str]  # noqa: UP045 (Beam's schemas do not read `str | None`)
    tags: typing.Sequence[str]


def round_trip_parquet(run_pipeline, records, step, directory):
    run_pipeline(
        records, step | beam.io.WriteToParquet(str(directory / "out"), shard_name_template="")
    )
    return pq.read_table(directory / "out")


@pytest.mark.parametrize("mode", ["write", "read"])
def test_write_to_parquet_accepts_the_output_schema(mode, run_pipeline, tmp_path):
    records = [Visit(2**60 + 1, 1.0, None, ["a"]), Visit(2, 3.0, "hi", [])]
    steps = [sk.ZScore("x"), sk.Pad("tags", 1, "-"), sk.Vocabulary("tags", suffix="_id")]
    sk.MLTransform(steps).fit(records).save(tmp_path)
    options = {"transforms": steps} if mode == "write" else {}
    step = MLTransform(**{f"{mode}_artifact_location": tmp_path}, **options)
    table = round_trip_parquet(run_pipeline, records, step, tmp_path).sort_by("id")
    assert table.to_pylist() == [
        {"id": 2, "x": [1], "note": "hi", "tags": [b"-"], "tags_id": [1]},
        {"id": 2**60 + 1, "x": [-1], "note": None, "tags": [b"a"], "tags_id": [0]},
    ]
    assert table["x"].type.value_type == pa.float32()


def test_the_schema_has_the_types_of_the_cells(run_pipeline, tmp_path):
    sk.MLTransform(engine_data.STEPS).fit(engine_data.RECORDS).save(tmp_path)
    reader = MLTransform(read_artifact_location=tmp_path)
    schema = (beam.Pipeline(FnApiRunner()) | beam.Create([beam.Row(id=1)]) | reader).element_type
    ((row,),) = run_pipeline(
        engine_data.RECORDS[130:131], MLTransform(read_artifact_location=tmp_path)
    )
    cells = {name: cell for name, cell in row._asdict().items() if isinstance(cell, np.ndarray)}
    assert len(cells) > 5
    for name, cell in cells.items():
        value = bytes if cell.dtype == object else cell.dtype.type
        assert typing.get_args(schema.get_type_for(name)) == (value,), name


@pytest.mark.parametrize("mode", ["write", "read"])
def test_a_sink_rejects_dicts_with_passthrough_keys(mode, run_pipeline, tmp_path):
    sk.MLTransform([sk.ZScore("x")]).fit({"x": [1]}).save(tmp_path)
    options = {"transforms": [sk.ZScore("x")]} if mode == "write" else {}
    step = MLTransform(**{f"{mode}_artifact_location": tmp_path}, **options)
    with pytest.raises(ValueError, match="schema"):
        round_trip_parquet(run_pipeline, [{"x": 1, "visitor": 7}], step, tmp_path)


def test_a_sink_accepts_dicts_without_passthrough_keys(run_pipeline, tmp_path):
    sk.MLTransform([sk.ZScore("x")], remainder="drop").fit({"x": [1]}).save(tmp_path)
    reader = MLTransform(read_artifact_location=tmp_path)
    assert round_trip_parquet(
        run_pipeline, [{"x": 3, "visitor": 7}], reader, tmp_path
    ).to_pylist() == [{"x": [2]}]


def test_a_sink_raises_instead_of_truncating_a_float(run_pipeline, tmp_path):
    sk.MLTransform([sk.FillMissing("x", "constant")]).fit({"x": [1]}).save(tmp_path)
    with pytest.raises(Exception, match="int64 in the output's schema"):
        round_trip_parquet(
            run_pipeline, [beam.Row(x=1.5)], MLTransform(read_artifact_location=tmp_path), tmp_path
        )


def test_a_dropped_path_is_removed_from_a_row(run_pipeline, tmp_path):
    steps = [sk.ZScore("x"), sk.Drop("order.sold")]
    writer = MLTransform(write_artifact_location=tmp_path, transforms=steps)
    ((row,),) = run_pipeline([{"x": 1, "order": {"sold": 1, "price": 2}}], writer)
    assert row.order == {"price": 2}


def test_a_placeholder_is_missing_in_a_batch_with_a_list(run_pipeline, tmp_path):
    sk.MLTransform([sk.HashStrings("x", 9)]).fit({"x": ["a"]}).save(tmp_path)
    records = [{"id": 0, "x": "N/A"}, {"id": 1, "x": ["a"]}]
    (rows,) = run_pipeline(records, MLTransform(read_artifact_location=tmp_path))
    assert {row.id: len(row.x) for row in rows} == {0: 0, 1: 1}


def test_row_and_cell_types_are_preserved_by_reshuffle(run_pipeline, tmp_path):
    def get_cell(row: beam.Row):
        return row.x

    def make_step():
        return MLTransform(write_artifact_location=tmp_path, transforms=[sk.ZScore("x")])

    ((row,),) = run_pipeline([{"x": 1, "id": 7}], make_step() | beam.Reshuffle())
    assert (type(row), row.id, row.x.dtype) == (beam.Row, 7, np.float32)
    ((x,),) = run_pipeline([{"x": 1}], make_step() | beam.Map(get_cell) | beam.Reshuffle())
    assert x.dtype == np.float32


def test_a_transform_defined_in_main_runs_on_the_workers(tmp_path):
    code = f"""{engine_data.SCRIPT}
import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from skmltransform.beam import MLTransform
sk.MLTransform([Center("x")]).fit(dict(x=[0])).save(sys.argv[1] + "/old")
with beam.Pipeline(FnApiRunner(), PipelineOptions({TWO_PROCESSES})) as pipeline:
    rows = pipeline | beam.Create([dict(x=1), dict(x=3)])
    rows |= "Read" >> MLTransform(read_artifact_location=sys.argv[1] + "/old")
    rows |= "Write" >> MLTransform(write_artifact_location=sys.argv[1], transforms=[Center("x")])
    assert_that(rows | beam.Map(lambda row: row.x.item()), equal_to([-1, 1]))
print(sk.MLTransform.load(sys.argv[1]).named_transforms_.center.mean_)"""
    assert run_python("-c", code, tmp_path).splitlines()[-1] == "{'x': 2.0}"


def test_failed_records_go_to_the_dead_letter_output(run_pipeline, tmp_path):
    records = [{"x": 1}, {"x": "two"}, {"x": 3}, "no record"]
    writer = MLTransform(write_artifact_location=tmp_path).with_transform(sk.ZScore(["x"]))
    for transform in writer, MLTransform(read_artifact_location=tmp_path):
        succeeded, failed = run_pipeline(records, transform.with_exception_handling())
        assert sorted(row.x.tolist() for row in succeeded) == [[-1], [1]]
        messages = {str(row.element): row.msg for row in failed}
        assert len(failed) == 2
        assert "column 'x' holds text" in messages["{'x': 'two'}"]
        assert "must be a dict" in messages["no record"]
    strict = MLTransform(write_artifact_location=tmp_path).with_transform(sk.ZScore(["x"]))
    with pytest.raises(Exception, match="column 'x' holds text"):
        run_pipeline([{"x": 8}, {"x": "nine"}], strict)
    assert sk.MLTransform.load(tmp_path).named_transforms_.zscore.mean_ == {"x": 2}


@pytest.mark.parametrize(
    ("construct", "error"),
    [
        (lambda: MLTransform(), ValueError),
        (lambda: MLTransform(write_artifact_location="a", read_artifact_location="b"), ValueError),
        (lambda: MLTransform(read_artifact_location="a", transforms=[sk.ZScore()]), ValueError),
        (lambda: MLTransform(write_artifact_location="a").with_transform("x"), TypeError),
        (lambda: skbeam.ScaleTo01(columns=[]), RuntimeError),
        (lambda: skbeam.ScaleByMinMax(["x"], 1, 0), ValueError),
        (lambda: skbeam.NGrams(["x"], ngram_range=(1, 2)), ValueError),
        (lambda: skbeam.HashStrings(["x"], 0), ValueError),
    ],
)
def test_invalid_arguments_raise_the_same_errors_as_beam(construct, error):
    with pytest.raises(error):
        construct()


def test_imports_load_no_optional_dependency_or_tensorflow():
    code = """import sys, skmltransform
assert not {"apache_beam", "dask", "fsspec", "matplotlib", "polars"} & sys.modules.keys()
class ImportGuard:
    def find_spec(name, *_):
        assert not name.startswith("tensorflow"), name
sys.meta_path.insert(0, ImportGuard)
import skmltransform.beam; print("ok")"""
    assert run_python("-c", code) == "ok\n"


@pytest.mark.parametrize(
    "case", [c for c in CASES if "docs_" in c["name"]], ids=lambda c: c["name"]
)
def test_example_prints_beams_output(case, capsys):
    runpy.run_path(str(ROOT / f"examples/beam/{case['name'][5:]}.py"))
    stdout_lines = capsys.readouterr().out.splitlines()
    scope = {"Row": dict, "array": np.array, "float32": np.float32}
    for line, expected in zip(
        stdout_lines, case["fit_out"] + (case["read_out"] or []), strict=True
    ):
        for name, cell in eval(line, scope).items():
            assert_cell_matches(case, cell, expected[name])


def test_raw_records(run_pipeline, tmp_path):
    records = [
        {"at": "25/06/1998", "user": {"age": "20.5", "id": 7}, "likes": {"golf": 0.5}},
        {"at": "01/06/1998", "user": {"age": "40.5", "id": 8}, "likes": {}},
    ]
    steps = [sk.DateParts("at", ["day"]), sk.ZScore(["at_day", "user.age"]), sk.Keep("user.id")]
    steps += [sk.Vocabulary("likes"), sk.Drop("user")]
    (rows,) = run_pipeline(records, MLTransform(write_artifact_location=tmp_path, transforms=steps))
    cells = [{k: np.array(v).tolist() for k, v in row._asdict().items()} for row in rows]
    assert sorted(cells, key=lambda row: row["user.id"]) == [
        {"at_day": [1], "user.age": [-1], "user.id": 7, "likes": [0], "likes_weight": [0.5]},
        {"at_day": [-1], "user.age": [1], "user.id": 8, "likes": [], "likes_weight": []},
    ]


def test_auto_encode_is_supported_and_target_leakage_is_rejected(run_pipeline, tmp_path):
    records = [{"x": float(n % 2), "c": "ab"[n % 2], "same": 1} for n in range(50)]
    run_pipeline(
        records, MLTransform(write_artifact_location=tmp_path, transforms=[sk.AutoEncode()])
    )
    assert sk.MLTransform.load(tmp_path).transform_one(records[1]).tolist() == [[1, 1, 0]]
    with pytest.raises(ValueError, match="would leak"):
        run_pipeline(
            records,
            MLTransform(write_artifact_location=tmp_path, transforms=[sk.TargetEncode("c", "x")]),
        )
