"""Artifact durability under killed writers, races, full disks and corruption.

Each scenario runs in a separate process, where it can fork and set resource limits.
"""

import os
import random
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skmltransform import ArtifactError, MLTransform, Predictor, Vocabulary, ZScore
from tests.helpers import run_python

RECORD = {"x": 0, "c": "version0-7", "d": "version1-7"}


def fit_version(version, row_count=20_000):
    """Return an MLTransform in which every learned value identifies `version`."""
    tokens = [f"version{version}-{n}" for n in range(row_count)]
    data = {"x": [version] * row_count, "c": tokens, "d": tokens}
    return MLTransform([ZScore(), Vocabulary()]).fit(data)


def load_version(directory):
    row = MLTransform.load(directory).transform([RECORD] * 2)[0]
    return {(0, True, False): 0, (-1, False, True): 1}[row["x"], row["c"] >= 0, row["d"] >= 0]


def fit_predictor_version(version, row_count=20_000):
    """Return a predictor that predicts `version` for RECORD, unless it mixes two fits."""
    tokens = [f"version{version}-{n}" for n in range(row_count)]
    data = {"x": [version] * row_count, "c": tokens, "d": tokens}
    prep = MLTransform([ZScore(), Vocabulary()], output="sparse")
    return Predictor.from_pipeline(make_pipeline(prep, Ridge()).fit(data, data["x"]), [RECORD])


def load_predictor_version(directory):
    return {0.0: 0, 1.0: 1}[Predictor.load(directory).predict_one(RECORD)]


def start_writer(estimators, directory):
    pid = os.fork()
    if pid == 0:
        signal.alarm(60)
        while True:
            for fitted in estimators:
                fitted.save(directory)
    return pid


def kill_process(pid):
    os.kill(pid, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


def check_killed_writers(directory, fit_version=fit_version, load_version=load_version):
    estimators, rng, seen_versions = [fit_version(0), fit_version(1)], random.Random(0), set()
    start_time = time.perf_counter()
    estimators[0].save(directory)
    save_seconds = time.perf_counter() - start_time
    for _ in range(200):
        pid = start_writer(rng.sample(estimators, 2), directory)
        time.sleep(rng.uniform(0, 0.01 + 4 * save_seconds))
        kill_process(pid)
        seen_versions.add(load_version(directory))
    assert seen_versions == {0, 1}
    assert list(directory.glob(".*.tmp")), "no writer was killed in the middle of a write"


def check_killed_predictor_writers(directory):
    check_killed_writers(directory, fit_predictor_version, load_predictor_version)


def check_reads_during_concurrent_writes(directory):
    estimators = [fit_version(0), fit_version(1)]
    estimators[0].save(directory)
    writers, seen_versions = [start_writer([fitted], directory) for fitted in estimators], []
    try:
        while len(seen_versions) < 150 or len(set(seen_versions)) < 2:
            seen_versions.append(load_version(directory))
            assert len(seen_versions) < 3000
    finally:
        for pid in writers:
            kill_process(pid)


def assert_write_fails_without_changes(directory, apply_limit, cause):
    prep = fit_version(0, 8).set_params(write_artifact_location=directory)
    prep.save(directory)
    original_files = {path.name: path.read_bytes() for path in directory.iterdir()}
    apply_limit()
    with pytest.raises(OSError, match=f"Cannot write the artifact.*{cause}.*unchanged"):
        prep.fit({"x": range(9999), "c": list(map(str, range(9999)))})
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == original_files
    assert prep.named_transforms_.zscore.mean_ == {"x": 0}


def check_disk_full(directory):
    def apply_limit():  # like a full disk, this truncates a write
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    assert_write_fails_without_changes(directory, apply_limit, "File too large")


def check_permission_denied(_):
    def apply_limit():
        directory.chmod(0o555)
        if os.getuid() == 0:  # root may write anywhere
            os.seteuid(65534)

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        assert_write_fails_without_changes(directory, apply_limit, "Permission denied")
        os.seteuid(os.getuid())


def check_corrupt_files(
    directory, fit_version=fit_version, apply_to_record=MLTransform.transform_one
):
    fitted, rng = fit_version(0, 8), random.Random(0)
    fitted.save(directory)
    (file,) = directory.glob("*.joblib")
    content, expected = file.read_bytes(), apply_to_record(fitted, RECORD)
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 2**28,) * 2)
    # Flip every bit of the pickle's header and trailer, then bits at random offsets.
    flips = [(offset, bit) for offset in [*range(170), *range(-25, 0)] for bit in range(8)]
    flips += [(rng.randrange(len(content)), rng.randrange(8)) for _ in range(1000)]
    contents = [content[: rng.randrange(len(content))] for _ in range(500)]
    for offset, bit in flips:
        contents.append(bytearray(content))
        contents[-1][offset] ^= 1 << bit
    for corrupt_content in contents:
        file.write_bytes(corrupt_content)
        try:
            assert apply_to_record(type(fitted).load(directory), RECORD) == expected
        except ArtifactError as error:
            assert not isinstance(error.__cause__, MemoryError)


def check_corrupt_predictors(directory):
    check_corrupt_files(directory, fit_predictor_version, Predictor.predict_one)


SCENARIOS = [
    check_killed_writers,
    check_reads_during_concurrent_writes,
    check_disk_full,
    check_permission_denied,
    check_corrupt_files,
    check_killed_predictor_writers,
    check_corrupt_predictors,
]


@pytest.mark.skipif(sys.platform != "linux", reason="uses fork and Linux's limits")
@pytest.mark.parametrize("scenario", [scenario.__name__ for scenario in SCENARIOS])
def test_scenario(scenario, tmp_path):
    assert run_python("-m", __name__, scenario, tmp_path, timeout=240) == "passed\n"


def test_an_unwritable_location_is_rejected_before_the_fit(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="Cannot write the artifact"):
        MLTransform([ZScore("x")], write_artifact_location=tmp_path / "file/a").fit({"x": ["bad"]})


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
    print("passed")
