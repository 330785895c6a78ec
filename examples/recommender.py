"""Turn histories and a candidate item into ids for one embedding table. The data is generated."""

import numpy as np

from skmltransform import MLTransform, Pad, Vocabulary

rng = np.random.default_rng(0)
films = [f"film-{index}" for index in range(50)]
visits = [
    {"history": rng.choice(films, rng.integers(0, 8)).tolist(), "candidate": str(rng.choice(films))}
    for _ in range(1000)
]

prep = MLTransform([Vocabulary(shared=True, reserve_ids=True), Pad("history", 5)])
ids = prep.fit_transform(visits)
histories, candidates = np.stack(ids["history"]), ids["candidate"]
print(f"Histories {histories.shape} and candidates {candidates.shape}")

# Row 0 is for padding and missing items, and row 1 for unknown ones.
n_ids = len(prep.named_transforms_.vocabulary.vocabulary_["candidate"]) + 2
embeddings = rng.normal(size=(n_ids, 8))
embeddings[0] = 0

request = prep.transform_one({"history": ["film-3", "out-today"], "candidate": "film-3"})
score = embeddings[request["history"]].sum(axis=0) @ embeddings[request["candidate"]]
print(f"{request} scores {score:.1f} with untrained embeddings")
