"""Fit a model on nested JSON records, then predict for one raw request."""

import json

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skmltransform import DateParts, FillMissing, Flatten, MLTransform, Pool, Vocabulary, ZScore

rng = np.random.default_rng(0)
orders = [
    {
        "at": f"2024-03-{rng.integers(1, 29):02}T{rng.integers(24):02}:00:00Z",
        "user": {"city": str(rng.choice(["Oslo", "Lima"])), "age": int(rng.integers(18, 80))},
        "items": [{"sku": f"a{n}", "price": 5.5 * int(n)} for n in rng.integers(1, 9, 3)],
    }
    for _ in range(500)
]
returned = [sum(item["price"] for item in o["items"]) + rng.normal(0, 10) > 80 for o in orders]

steps = [
    Flatten(),
    DateParts(parts=["hour"], cyclic=True),
    Pool(how="sum"),
    FillMissing(),
    ZScore(),
    Vocabulary(),
]
model = make_pipeline(MLTransform(steps, output="dense"), LogisticRegression()).fit(
    orders, returned
)
print(model[0].get_feature_names_out())

request = """{"at": "2024-04-02T09:30:00+02:00", "user": {"city": "Pune", "age": "31"},
              "items": [{"sku": "a8", "price": 44}, {"sku": "a8", "price": "44.00"}]}"""
print("The probability of a return is", model.predict_proba([json.loads(request)])[0, 1].round(2))
