"""Fit a linear model on generated records with tags, numeric lists and missing values."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skmltransform import FillMissing, MLTransform, Pool, Vocabulary, ZScore

rng = np.random.default_rng(0)
customers, renewed = [], []
for _ in range(1000):
    tags = rng.choice(["news", "sport", "films", "kids"], rng.integers(0, 4), replace=False)
    hours = rng.exponential(3, rng.integers(0, 6))
    customer = {"tags": tags.tolist(), "hours": hours.tolist()}
    if rng.random() < 0.8:
        customer["age"] = int(rng.integers(18, 80))
    customers.append(customer)
    renewed.append(hours.sum() + 6 * ("sport" in tags) + rng.normal() > 9)

steps = [Pool(["hours"], "sum"), FillMissing(), ZScore(), Vocabulary()]
model = make_pipeline(MLTransform(steps, output="sparse"), LogisticRegression())
model.fit(customers[:800], renewed[:800])

print(f"Accuracy on new customers: {model.score(customers[800:], renewed[800:]):.2f}")
for name, weight in zip(model[0].get_feature_names_out(), model[1].coef_[0], strict=True):
    print(f"{name:12} {weight:+.1f}")
