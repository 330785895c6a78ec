"""Times one pipeline, with our imports or with Beam's own: beam_pipeline.py ours|beam FILE"""

import json
import sys
import tempfile
import time
from pathlib import Path

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

if sys.argv[1] == "ours":
    from skmltransform.beam import ComputeAndApplyVocabulary, MLTransform, ScaleToZScore
else:
    from apache_beam.ml.transforms.base import MLTransform
    from apache_beam.ml.transforms.tft import ComputeAndApplyVocabulary, ScaleToZScore


def read_json(path):
    return json.loads(Path(path).read_text())


def write_sums(sums, path):
    Path(path).write_text(json.dumps([sums[key] for key in sorted(sums)]))


def time_pipeline(step, to_key_value, path):
    start = time.perf_counter()
    with beam.Pipeline(runner=FnApiRunner()) as pipeline:
        records = pipeline | beam.Create([sys.argv[2]]) | beam.FlatMap(read_json)
        sums = records | "Step" >> step | beam.Map(to_key_value) | beam.CombinePerKey(sum)
        _ = sums | beam.combiners.ToDict() | beam.Map(write_sums, path)
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as directory:
    path, names = f"{directory}/sums.json", list(read_json(sys.argv[2])[0])
    steps = [ScaleToZScore(names[:8]), ComputeAndApplyVocabulary(names[8:])]
    fit = MLTransform(write_artifact_location=f"{directory}/artifact", transforms=steps)
    baseline_time = time_pipeline(
        beam.Map(lambda r: r), lambda r: (len(r["c0"]), abs(r["x0"])), path
    )
    total_time = time_pipeline(fit, lambda r: (int(r.c0[0]), abs(float(r.x0[0]))), path)
    print(json.dumps({"baseline": baseline_time, "total": total_time, "sums": read_json(path)}))
