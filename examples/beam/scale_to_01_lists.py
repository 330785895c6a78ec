"""ScaleTo01 on lists in a Beam pipeline."""

import tempfile

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from skmltransform.beam import MLTransform, ScaleTo01

train = [{"x": [1, 5, 3]}, {"x": [4, 2, 8]}]
location = tempfile.mkdtemp()

with beam.Pipeline(runner=FnApiRunner()) as pipeline:
    write = MLTransform(write_artifact_location=location).with_transform(ScaleTo01(columns=["x"]))
    _ = pipeline | beam.Create(train) | write | beam.Map(print)
