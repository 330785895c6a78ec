"""ComputeAndApplyVocabulary on lists in a Beam pipeline."""

import tempfile

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from skmltransform.beam import ComputeAndApplyVocabulary, MLTransform

train = [{"x": ["I", "love", "Beam"]}, {"x": ["Beam", "is", "awesome"]}]
location = tempfile.mkdtemp()

with beam.Pipeline(runner=FnApiRunner()) as pipeline:
    write = MLTransform(write_artifact_location=location).with_transform(
        ComputeAndApplyVocabulary(columns=["x"])
    )
    _ = pipeline | beam.Create(train) | write | beam.Map(print)
