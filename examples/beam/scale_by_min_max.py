"""ScaleByMinMax in a Beam pipeline."""

import tempfile

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from skmltransform.beam import MLTransform, ScaleByMinMax

train = [
    {"int_feature_1": 11, "int_feature_2": -10},
    {"int_feature_1": 34, "int_feature_2": -33},
    {"int_feature_1": 5, "int_feature_2": -63},
    {"int_feature_1": 12, "int_feature_2": -38},
    {"int_feature_1": 32, "int_feature_2": -65},
    {"int_feature_1": 63, "int_feature_2": -21},
]
test = [
    {"int_feature_1": 29, "int_feature_2": -20},
    {"int_feature_1": -5, "int_feature_2": -11},
    {"int_feature_1": 5, "int_feature_2": -44},
    {"int_feature_1": 29, "int_feature_2": -12},
    {"int_feature_1": 20, "int_feature_2": -53},
    {"int_feature_1": 70, "int_feature_2": -8},
]
location = tempfile.mkdtemp()

with beam.Pipeline(runner=FnApiRunner()) as pipeline:
    write = MLTransform(write_artifact_location=location).with_transform(
        ScaleByMinMax(columns=["int_feature_1", "int_feature_2"], min_value=1, max_value=10)
    )
    _ = pipeline | beam.Create(train) | write | beam.Map(print)

with beam.Pipeline(runner=FnApiRunner()) as pipeline:
    _ = (
        pipeline
        | beam.Create(test)
        | MLTransform(read_artifact_location=location)
        | beam.Map(print)
    )
