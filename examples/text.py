"""Classify messages by their words and word pairs. The messages are generated."""

import random

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skmltransform import TFIDF, MLTransform, NGrams, Tokenize, Vocabulary

rng = random.Random(0)
messages, is_complaint = [], []
for _ in range(400):
    negated, is_late = rng.random() < 0.5, rng.random() < 0.5
    status = ("not " if negated else "") + ("late" if is_late else "punctual")
    messages.append({"text": f"The {rng.choice(['bus', 'train', 'ferry'])} was {status} today!"})
    is_complaint.append(is_late != negated)

for max_ngram_size in 1, 2:
    ngrams = NGrams(ngram_range=(1, max_ngram_size), ngrams_separator=" ")
    prep = MLTransform([Tokenize(), ngrams, Vocabulary(), TFIDF(norm="l2")], output="sparse")
    scores = cross_val_score(make_pipeline(prep, LogisticRegression()), messages, is_complaint)
    print(f"n-grams up to {max_ngram_size}: accuracy {scores.mean():.2f}")
