"""`partial_fit`, `fit_batches` and `transform_batches`."""

import json
import pickle
import tracemalloc

import farmhash
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as pe
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import clone

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests import engine_data
from tests.catalog import ALL_TRANSFORMS, EXAMPLES, draw_partitions, draw_records
from tests.engine_data import EXPECTED, PARTITIONS, RECORDS, STEPS, assert_same_fit
from tests.helpers import assert_close, run_python, to_rows


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@settings(max_examples=15)
@given(data=st.data())
def test_batches_equal_one_fit(example, data):
    records = draw_records(data, example)
    batches = [pd.DataFrame(batch) for batch in draw_partitions(data, records)]
    expected = clone(example.transform).fit_transform(records).to_list()
    assert_close(
        clone(example.transform).fit_batches(batches).transform(records).to_list(), expected
    )
    if any(example is single for single in ALL_TRANSFORMS):
        transform = clone(example.transform)
        for batch in batches:
            transform = pickle.loads(pickle.dumps(transform.partial_fit(batch)))
        assert_close(transform.transform(records).to_list(), expected)


@pytest.mark.parametrize("kind", ["list", "function", "parquet", "json"])
def test_every_transform_in_several_passes(kind, tmp_path, capsys):
    source = PARTITIONS if kind == "list" else lambda: map(pd.DataFrame, PARTITIONS)
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "data", row_group_size=60)
    if kind == "json":
        (tmp_path / "data").write_text("\n".join(map(json.dumps, RECORDS)))
    if kind in ("parquet", "json"):
        source = ds.dataset(tmp_path / "data", format=kind)
    prep = MLTransform(STEPS, write_artifact_location=tmp_path, verbose=True).fit_batches(source)
    assert_same_fit(tmp_path)
    assert_close(
        [row for batch in prep.transform_batches(source) for row in to_rows(batch)], EXPECTED
    )
    progress_output = capsys.readouterr().err
    assert [title in progress_output for title in ("Pass 1", "Pass 2", "Pass 3")] == [
        True,
        True,
        False,
    ]


def test_batched_quantiles_stay_within_epsilon():
    batches = [{"x": batch} for batch in np.array_split(engine_data.RANKS, 7)]
    engine_data.assert_within_epsilon(sk.Bucketize(None, 4).fit_batches(iter(batches)))
    resumed = sk.Bucketize(None, 4).fit({"x": engine_data.RANKS[10:]})
    engine_data.assert_within_epsilon(resumed.partial_fit({"x": engine_data.RANKS[:10]}))


def test_a_large_fit_in_batches_serves_from_another_process(tmp_path):
    ranks = engine_data.RANKS
    table = pa.table({"x": ranks, "y": ranks % 2, "c": np.where(ranks % 3, "a", "b")})
    steps = [sk.Bucketize("x", 4), sk.ZScore("y"), sk.Vocabulary("c", num_oov_buckets=4)]
    MLTransform(steps, write_artifact_location=tmp_path).fit_batches(table.to_batches(40_000))
    code = """import json, sys; from skmltransform import MLTransform
reader = MLTransform(read_artifact_location=sys.argv[1])
print(json.dumps(reader.transform_one({"x": 90_000, "y": 1, "c": "new"})))"""
    expected = {"x": 2, "y": 1.0, "c": 2 + farmhash.Fingerprint64("new") % 4}
    assert json.loads(run_python("-c", code, tmp_path)) == expected


def test_batched_scale_to_gaussian_approximates_the_exact_fit():
    x = np.random.default_rng(0).lognormal(sigma=2, size=400_000)
    merged = sk.ScaleToGaussian().fit_batches([{"x": batch} for batch in np.split(x, 8)])
    exact = sk.ScaleToGaussian().fit_transform({"x": x})["x"]
    np.testing.assert_allclose(merged.transform({"x": x})["x"], exact, atol=0.02)


@pytest.mark.parametrize("columns", [["x"], None])
def test_a_dataset_scan_reads_only_the_required_columns(tmp_path, columns):
    (tmp_path / "data.csv").write_bytes(b"x,broken\n1,\xff\n3,\xfe\n")
    schema = pa.schema({"x": pa.int64(), "broken": pa.string()})
    dataset = ds.dataset(tmp_path / "data.csv", schema, "csv")
    with pytest.raises(pa.ArrowInvalid):
        dataset.to_table()
    prep = MLTransform([sk.ZScore(columns)], remainder="drop").fit_batches(dataset)
    assert [to_rows(batch) for batch in prep.transform_batches(dataset)] == [[{"x": -1}, {"x": 1}]]
    assert prep.feature_names_in_.tolist() == ["x", "broken"]


def test_partial_fit_resumes_a_fit_and_never_writes_an_artifact(tmp_path):
    prep = MLTransform([sk.ZScore("x"), sk.Vocabulary("c")], write_artifact_location=tmp_path)
    prep.partial_fit([{"x": 1}]).partial_fit([{"x": 3, "c": "a"}])
    assert not list(tmp_path.iterdir())
    prep.fit([{"x": 0, "c": "a"}])
    with pytest.raises(InputError, match="holds text"):
        prep.partial_fit([{"x": 9, "c": "z"}, {"x": "bad", "c": "z"}])
    prep.partial_fit([{"x": 4, "c": "b"}]).save(tmp_path)
    loaded = MLTransform.load(tmp_path)
    assert loaded.transform_one({"x": 4, "c": "a"}) == {"x": 1, "c": 1}
    with pytest.raises(ValueError, match="cannot go on from a loaded fit"):
        loaded.partial_fit([{"x": 1}])
    reader = MLTransform(read_artifact_location=tmp_path).partial_fit([{"x": 99}])
    assert reader.named_transforms_.zscore.mean_ == {"x": 2}
    with pytest.raises(InputError, match="cannot find column 'x'"):
        clone(prep).partial_fit(pd.DataFrame({"c": ["a"]}))


def test_a_two_pass_fit_rejects_single_pass_sources():
    prep, batch = MLTransform([sk.ZScore(), sk.ScaleTo01()]), {"x": [1, 2]}
    with pytest.raises(ValueError, match="ScaleTo01 can .* after ZScore .* Use fit_batches"):
        prep.partial_fit(batch)
    batches = iter([batch] * 3)
    with pytest.raises(ValueError, match="an iterator can be read once"):
        prep.fit_batches(batches)
    with pytest.raises(InputError, match="same data each time"):
        prep.fit_batches(lambda: (item for item in batches))


def test_an_invalid_batch_reports_its_index_and_preserves_the_artifact(tmp_path):
    prep = MLTransform([sk.ZScore("x")], write_artifact_location=tmp_path).fit({"x": [1, 3]})
    batches = [{"x": [5]}, {"x": [6, "seven"]}]
    with pytest.raises(InputError, match=r"In batch 1: ZScore needs numbers.*row 1: 'seven'"):
        prep.fit_batches(batches)
    with pytest.raises(InputError, match="In batch 1"):
        list(prep.transform_batches(batches))
    assert MLTransform.load(tmp_path).named_transforms_.zscore.mean_ == {"x": 2}
    with pytest.raises(InputError, match="numbers in one batch and text in another"):
        sk.ZScore().fit_batches([{"x": [1]}, {"x": ["a"]}])
    with pytest.raises(TypeError, match="not DataFrame"):
        prep.fit_batches(pd.DataFrame({"x": [1]}))


@pytest.mark.parametrize(
    "invalid_batch", [{"x": ["39"], "c": [1]}, {"x": [2], "c": ["a"], "day": [{}]}]
)
def test_partial_fit_rejects_an_invalid_batch_and_preserves_the_state(invalid_batch):
    prep = MLTransform([sk.ZScore(), sk.Vocabulary()], output="dense")
    prep.partial_fit({"x": [1, 3], "c": ["a", "a"]})
    with pytest.raises(InputError):
        prep.partial_fit(invalid_batch)
    assert prep.transform_one({"x": 5, "c": "a"}).tolist() == [[3, 1]]


def test_partial_fit_after_a_fit_in_which_text_was_all_missing():
    prep = MLTransform([sk.ZScore("x"), sk.Vocabulary()]).fit(
        pd.DataFrame({"x": [1], "c": [np.nan]})
    )
    prep.partial_fit({"x": [3], "c": ["a"]})
    assert prep.transform_one({"x": 3, "c": "a"}) == {"x": 1, "c": 0}


def test_array_batches_match_columns_by_position():
    assert sk.ZScore().fit_batches([{"x": [1]}, np.array([[3]])]).mean_ == {"x": 2}
    with pytest.raises(InputError, match="In batch 1: X has 3 features"):
        sk.ZScore().fit_batches([np.ones((1, 2)), np.ones((1, 3))])


def open_parquet_dataset(path, **options):
    scan = ds.ParquetFragmentScanOptions(**options)
    return ds.dataset(path, format=ds.ParquetFileFormat(default_fragment_scan_options=scan))


def test_a_dataset_still_verifies_its_checksums(tmp_path):
    path, table = tmp_path / "x.parquet", pa.table({"x": np.arange(1000.0)})
    pq.write_table(table, path, write_page_checksum=True, compression="none", use_dictionary=False)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    dataset = open_parquet_dataset(path, page_checksum_verification=True, pre_buffer=True)
    prep = sk.ZScore().fit(table)
    for action in prep.fit_batches, lambda source: list(prep.transform_batches(source)):
        with pytest.raises(OSError, match="checksum"):
            action(dataset)
    assert dataset.format.default_fragment_scan_options.pre_buffer


class HexKmsClient(pe.KmsClient):
    def wrap_key(self, key, _):
        return key.hex()

    def unwrap_key(self, wrapped, _):
        return bytes.fromhex(wrapped)


def test_an_encrypted_dataset(tmp_path):
    keys = pe.CryptoFactory(lambda _: HexKmsClient()), pe.KmsConnectionConfig()
    configuration = pe.EncryptionConfiguration("a", column_keys={"b": ["x"]}, double_wrapping=False)
    encryption = ds.ParquetEncryptionConfig(*keys, configuration)
    options = ds.ParquetFileFormat().make_write_options(encryption_config=encryption)
    ds.write_dataset(pa.table({"x": [1, 3]}), tmp_path, format="parquet", file_options=options)
    decryption = ds.ParquetDecryptionConfig(*keys, pe.DecryptionConfiguration())
    dataset = open_parquet_dataset(tmp_path, decryption_config=decryption)
    assert sk.ZScore().fit_batches(dataset).mean_ == {"x": 2}


def test_a_dataset_keeps_its_csv_options_and_its_filter(tmp_path):
    (tmp_path / "x.csv").write_text("x;c\n1;é\n?;é\n3;é\n9;z\n", encoding="latin-1")
    csv_format = ds.CsvFileFormat(
        pyarrow.csv.ParseOptions(delimiter=";"),
        convert_options=pyarrow.csv.ConvertOptions(null_values=["?"]),
        read_options=pyarrow.csv.ReadOptions(encoding="latin-1"),
    )
    dataset = ds.dataset(tmp_path / "x.csv", format=csv_format).filter(ds.field("c") == "é")
    assert sk.ZScore().fit_batches(dataset).mean_ == {"x": 2}


@pytest.mark.parametrize("step", [sk.AutoEncode(), sk.TargetEncode("c", "y")], ids=str)
def test_peak_memory_is_independent_of_the_batch_count(step):
    def measure_peak_memory(n_batches):
        def generate_batches():
            for seed in range(n_batches):
                rng = np.random.default_rng(seed)
                yield {"c": rng.choice(list("abc"), 20_000), "y": rng.random(20_000)}

        tracemalloc.start()
        clone(step).fit_batches(generate_batches)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(60) < 1.5 * measure_peak_memory(6)


def test_tfidf_after_a_step_that_skips_a_batch_of_empty_lists():
    prep = MLTransform([sk.HashStrings(hash_buckets=5), sk.TFIDF("x")])
    prep.fit_batches([{"x": [[]]}, {"x": [["a"]]}])
    assert prep.named_transforms_.tfidf.idf_["x"] == pytest.approx([1 + np.log(3 / 2)])


def test_an_all_missing_batch_causes_no_output_name_collision():
    steps = [
        sk.FillMissing(strategy="constant", fill_value=0, add_indicator=True, suffix="_full"),
        sk.FillMissing(["x_full_missing", "x_full"], add_indicator=True),
    ]
    fitted = MLTransform(steps, remainder="drop").fit_batches([{"x": [None]}, {"x": [2.0]}])
    assert fitted.transform_one({"x": None}) == {"x_full": 0, "x_full_missing": 1}


def test_fit_batches_detects_an_output_name_collision():
    prep = MLTransform([sk.FillMissing(["x_missing", "x"], add_indicator=True)])
    with pytest.raises(InputError, match="'x_missing', which already exists"):
        prep.fit_batches([[{"x": None}], [{"x": 2.0, "x_missing": 1.0}]])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "step",
    [
        sk.FillMissing("x", "most_frequent", add_indicator=True),
        sk.FillMissing("x", "constant"),
        sk.FillMissing("x", "median"),
        sk.Vocabulary("x"),
        sk.HashStrings("x", 1000),
    ],
    ids=repr,
)
@settings(max_examples=60)
@given(
    st.lists(
        st.lists(
            st.sampled_from(["1", "+1", "2", "10", "2.50", "", "N/A"]), min_size=1, max_size=3
        ),
        min_size=1,
        max_size=3,
    )
)
def test_numeric_text_has_one_type_for_any_split(step, batches):
    batches = [*batches, ["2"]]
    test_records = [{"x": x} for x in ("", "null", None, "1", "2.5", 2, 2.5)]
    single_fit = clone(step).fit({"x": [cell for batch in batches for cell in batch]})
    batched = clone(step).fit_batches([{"x": batch} for batch in batches])
    assert to_rows(batched.transform(test_records)) == to_rows(single_fit.transform(test_records))


def test_a_blank_batch_is_not_the_most_frequent_number():
    batches = [{"x": ["1.5", "2.5", "2.5"]}, {"x": ["", "", ""]}]
    fitted = sk.FillMissing("x", "most_frequent").fit_batches(batches)
    assert fitted.transform_one({"x": ""}) == {"x": 2.5}


def test_a_non_numeric_batch_makes_integers_and_blanks_text():
    batches = [{"x": ["1", "2"]}, {"x": [""]}, {"x": ["a", "a", "b"]}]
    fitted = sk.FillMissing("x", "most_frequent").fit_batches(batches)
    assert list(fitted.transform({"x": ["", None]})["x"]) == ["", "a"]


@pytest.mark.parametrize(
    ("step", "empty_cell", "cell", "expected"),
    [
        (sk.Pad("x", 2), [], ["red fox"], ["red", "fox"]),
        (sk.FillMissing("x", "most_frequent"), None, "red fox", ["red", "fox"]),
        (sk.FillMissing("x", "constant"), None, "red fox", ["red", "fox"]),
    ],
)
def test_a_batch_without_values_is_not_inferred_as_numeric(step, empty_cell, cell, expected):
    prep = MLTransform([step, sk.Tokenize("x")]).fit_batches([{"x": [empty_cell]}, {"x": [cell]}])
    assert prep.transform_one({"x": cell}) == {"x": expected}


@pytest.mark.parametrize("formula", ["isnull(x)", "x == 1", "len(x)", "x in (1, 2)"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_blank_batch_of_numbers_is_never_learned_as_text(formula, order):
    first, second = [{"x": ["1.5", "1"]}, {"x": [""]}][::order]
    steps = [sk.Derive({"y": formula}), sk.ZScore("y")]
    data = {"x": first["x"] + second["x"]}
    batched = MLTransform(steps).fit_batches([first, second])
    assert_close(to_rows(batched.transform(data)), to_rows(MLTransform(steps).fit_transform(data)))
    prep = MLTransform(steps).partial_fit(first)
    with pytest.raises(InputError, match="needs a second pass, because column 'x'.*fit_batches"):
        prep.partial_fit(second)
    expected = to_rows(MLTransform(steps).fit_transform(first))
    assert to_rows(prep.partial_fit(first).transform(first)) == expected


@pytest.mark.parametrize(
    ("steps", "cells", "expected_mean"),
    [
        ([sk.ToNumber("x"), sk.Derive({"y": "isnull(x)"})], ["1.5", "1"], 1 / 3),
        ([sk.Derive({"y": "x * 2"})], ["1.5", "1"], 2.5),
        ([sk.Derive({"y": "x == 'red'"})], ["red", "blue"], 1 / 3),
    ],
)
def test_a_blank_batch_is_accepted_if_its_inferred_type_is_irrelevant(steps, cells, expected_mean):
    prep = MLTransform([*steps, sk.ZScore("y")]).fit_batches([{"x": cells}, {"x": [""]}])
    assert prep.named_transforms_.zscore.mean_["y"] == pytest.approx(expected_mean)


def test_an_iterator_is_rejected_after_one_batch_if_the_label_needs_a_pass():
    batches = iter([{"g": list("abab"), "y": [0, 1, 1, 0]}] * 3)
    with pytest.raises(ValueError, match="an iterator can be read once"):
        sk.TargetEncode(["g"], "y").fit_batches(batches)
    assert len(list(batches)) == 2
