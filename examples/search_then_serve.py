"""Search over a Pipeline, then transform from its artifact in a second process."""

import json
import subprocess
import sys
import tempfile

from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skmltransform import MLTransform, ScaleTo01, ZScore

SERVE_SCRIPT = """
import json, sys
from skmltransform import MLTransform

serve = MLTransform(read_artifact_location=sys.argv[1])
print(json.dumps(serve.transform(json.load(sys.stdin)).to_list()))
"""

wines, cultivars = load_wine(return_X_y=True, as_frame=True)
records = wines[["alcohol", "flavanoids", "proline"]].to_dict("records")

with tempfile.TemporaryDirectory() as artifact_directory:
    prep = MLTransform([("scale", ZScore())], write_artifact_location=artifact_directory)
    model = Pipeline([("prep", prep), ("clf", LogisticRegression())])
    search = GridSearchCV(model, {"prep__scale": [ZScore(), ScaleTo01()], "clf__alpha": [0.1, 10]})
    search.fit(records, cultivars)  # only the final refit writes the artifact
    print(f"Best: {search.best_params_}, accuracy {search.best_score_:.3f}")
    print(search.best_estimator_["prep"].summary())

    command = [sys.executable, "-c", SERVE_SCRIPT, artifact_directory]
    served = json.loads(subprocess.check_output(command, input=json.dumps(records).encode()))

print("A second process turned", records[0], "into", served[0], sep="\n  ")
assert served == search.best_estimator_["prep"].transform(records).to_list()
print(f"All {len(served)} records equal the output of the best estimator's own step.")
