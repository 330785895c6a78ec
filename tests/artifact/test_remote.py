"""Artifacts at fsspec URLs, against moto's S3 server on loopback."""

import boto3
import fsspec.config
import pytest
from moto.server import ThreadedMotoServer

from skmltransform import MLTransform, Vocabulary, ZScore

DUMMY_CREDENTIALS = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}


@pytest.fixture
def s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    options = {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **DUMMY_CREDENTIALS)
    client.create_bucket(Bucket="models")
    yield client
    server.stop()


@pytest.mark.parametrize(
    "url",
    [
        "s3://models/a/prep/",
        "s3://models/fit[1]",
        "file://{}/new[1]/prep",
        "memory://prep",
        "memory://fit[1]/a*b",
    ],
)
def test_write_replace_and_read(s3, url, tmp_path):
    url = url.format(tmp_path)
    with pytest.raises(FileNotFoundError, match="no mltransform.joblib"):
        MLTransform.load(url)
    for tokens, expected in (["a", "a", "b"], 0), (["a", "b", "b"], 1):
        MLTransform([Vocabulary()], write_artifact_location=url).fit({"c": tokens})
        assert MLTransform(read_artifact_location=url).transform_one({"c": "a"}) == {"c": expected}
    filesystem, path = fsspec.core.url_to_fs(url)
    names = sorted(name.rsplit("/", 1)[1] for name in filesystem.ls(path, detail=False))
    assert names == ["mltransform.joblib", "summary.json"]


def test_an_unwritable_location_is_rejected_before_the_fit(s3):
    prep = MLTransform([ZScore()], write_artifact_location="s3://typo/prep")
    with pytest.raises(OSError, match="Cannot write the artifact to 's3://typo/prep'"):
        prep.fit_batches(lambda: pytest.fail("the data was read"))
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["models"]


def test_messages_omit_passwords():
    with pytest.raises(FileNotFoundError, match="in 'memory://host/prep'"):
        MLTransform.load("memory://user:secret@host/prep?signature=secret")
