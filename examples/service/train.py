"""Fit a small model on generated customers, and save it in the directory sys.argv[1]."""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skmltransform import FillMissing, MLTransform, Predictor, Vocabulary, ZScore

rng = np.random.default_rng(0)
customers = [
    {"age": int(rng.integers(18, 80)), "tags": rng.choice(["news", "sport", "films"], 2).tolist()}
    for _ in range(500)
]
renewed = [c["age"] / 20 + 2 * c["tags"].count("sport") + rng.normal() > 4 for c in customers]

prep = MLTransform([FillMissing(), ZScore(), Vocabulary()], output="dense")
model = make_pipeline(prep, LogisticRegression()).fit(customers, renewed)
Predictor.from_pipeline(model, sample=customers).save(sys.argv[1])
