"""Fit a model on an uncleaned CSV file: the first argument, or customers.csv by default."""

import sys
from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skmltransform import (
    DateParts,
    Drop,
    FillMissing,
    MLTransform,
    NormalizeText,
    Vocabulary,
    ZScore,
)

customers = pd.read_csv(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("customers.csv"))
steps = [
    Drop(["customer", "left"]),
    DateParts(parts=["month", "weekday"]),
    NormalizeText(),
    FillMissing(),
    ZScore(),
    Vocabulary(),
]
prep = MLTransform(steps, output="dense").set_output(transform="pandas")
print(prep.fit_transform(customers).round(3).to_csv(index=False))

model = make_pipeline(prep, LogisticRegression()).fit(customers, customers["left"])
request = {
    "joined": "2024-02-01",
    "plan": "Basic ",
    "city": "Oslo",
    "member": "TRUE",
    "visits": "1",
    "paid": "?",
}
print("Will this customer leave?", model.predict([request])[0].strip().lower())
