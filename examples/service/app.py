"""A prediction service. `make serve` trains its model and starts it."""

import os
from typing import Any

from fastapi import FastAPI, HTTPException

from skmltransform import InputError, Predictor

predictor = Predictor.load(os.environ["MODEL_FOLDER"])
app = FastAPI()


@app.post("/predict")
def predict(record: dict[str, Any]) -> dict[str, float]:
    try:
        return {"probability": predictor.predict_proba_one(record)[True]}
    except InputError as error:
        raise HTTPException(422, str(error)) from None
