"""Fit a model on a raw table, with AutoEncode selecting the preprocessing steps."""

from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skmltransform import AutoEncode

customers = pd.read_csv(Path(__file__).with_name("customers.csv"))
X, y = customers.drop(columns=["customer", "left"]), customers["left"]
model = make_pipeline(AutoEncode(), LogisticRegression()).fit(X, y)

print(model[0].summary().dropna(subset="reason")[["column", "reason"]])
print("To edit the choice, paste this into an MLTransform:", model[0].steps_, sep="\n")
request = X.iloc[0].to_dict() | {"joined": "2024-02-01", "city": None, "paid": "9.99"}
print(model.predict([request]))
