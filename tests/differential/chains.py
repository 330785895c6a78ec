"""Random chains of steps that are valid for a table, sampled through the public API only."""

from dataclasses import dataclass, field

import numpy as np

import skmltransform as sk

MAX_STEPS = 4
NUMBERS, TOKENS = ("number", "numbers"), ("text", "texts", "id", "ids")
ID_STEPS = sk.Vocabulary, sk.HashStrings, sk.Bucketize, sk.ApplyBuckets
# These steps do not amplify a rounding difference in a learned mean.
CONTINUOUS_STEPS = sk.ZScore, sk.MinMax, sk.FillMissing, sk.Pool, sk.Pad, sk.Drop, sk.Flatten
MEAN_STEPS = sk.ZScore, sk.ScaleToGaussian, sk.FillMissing, sk.TargetEncode
NUMBER_FORMULAS = [
    *("{0} * 2 - {1}", "{0} / {1}", "{0} // {1} + {0} % 3", "abs({0}) ** {1}", "{0} ** 0.5"),
    *("log1p({0}) + sin({1})", "{0} if {1} > 0.1 else -1", "({0} == 0.1) + 2 * ({0} <= {1})"),
    *("{0} in (0.7, 2, 1152921504606846977)", "isnull({0}) + clip({1}, 0, 1)", "round({0}, 1)"),
]
TEXT_FORMULAS = ["{0} == 'red'", "{0} != {1}", "{0} in ('é', 'blue')", "isnull({0})", "len({0})"]
LIST_FORMULAS = ["sum({0} * 2)", "len({0}) + max({1})", "mean({0})", "{0} + 1"]


class NoSuitableColumn(Exception):
    pass


@dataclass
class ChainSampler:
    random: object
    records: list
    labels: list
    steps: list = field(default_factory=list)
    kinds: dict = field(default_factory=dict)  # of each column after `steps`
    reads_numbers_as_tokens: bool = False

    def sample_steps(self):
        """Return the steps, or raise InputError if `fit` rejects them."""
        self.update_kinds(self.records)
        for _ in range(self.random.randint(1, MAX_STEPS)):
            self.steps.append(step := self.sample_step())
            prep = sk.MLTransform(self.steps)
            rows = prep.fit_transform(self.records, self.labels).to_list()
            id_names = {name for name, kind in self.kinds.items() if kind in ("id", "ids")}
            if isinstance(step, ID_STEPS):
                summary = prep.summary()
                columns = summary["column"][summary["step"] == list(prep.named_transforms_)[-1]]
                id_names |= {f"{name}{step.suffix or ''}" for name in columns}
            self.update_kinds(rows, id_names)
        return self.steps

    def update_kinds(self, rows, id_names=()):
        self.kinds = {}
        for name in rows[0]:
            cells = [row[name] for row in rows if row[name] is not None]
            is_list = any(isinstance(cell, list) for cell in cells)
            values = [x for cell in cells for x in cell if x is not None] if is_list else cells
            value, plural = next(iter(values), 0.0), "s" * is_list
            if isinstance(value, dict):
                self.kinds[name] = "object"
            elif name in id_names and not isinstance(value, float):
                self.kinds[name] = f"id{plural}"
            elif isinstance(value, float | int | np.floating):
                self.kinds[name] = f"number{plural}"
            elif name.startswith(("time", "date", "amount")) and "_" not in name and not is_list:
                self.kinds[name] = "amount" if name.startswith("amount") else "time"
            else:
                self.kinds[name] = f"text{plural}"

    def sample_names(self, kinds, count=None):
        names = [name for name, kind in self.kinds.items() if kind in kinds]
        for name in (name for name, kind in self.kinds.items() if kind == "object"):
            paths = {f"{name}.x": "number", f"{name}.kind": "text"}
            names += [
                path for path, kind in paths.items() if kind in kinds and path not in self.kinds
            ]
        if len(names) < (count or 1):
            raise NoSuitableColumn
        return self.random.sample(names, count or self.random.randint(1, len(names)))

    def sample_columns(self, kinds):
        """Return column names, or None for automatic column selection."""
        names = self.sample_names(kinds)
        can_select = self.kinds.get(names[0]) in set(kinds) - {"id", "ids"}
        return None if can_select and self.random.random() < 0.5 else names

    def sample_token_columns(self):
        if self.random.random() < 0.7:
            return self.sample_columns(TOKENS)
        self.reads_numbers_as_tokens = True
        return self.sample_names(["number", "text"])

    def sample_options(self, **choices):
        """Return a random subset of `choices`, so that the defaults are sampled often."""
        if "suffix" in choices:
            choices["suffix"] = [f"_{len(self.steps)}"]
        names = [name for name in choices if self.random.random() < 0.3]
        return {name: self.random.choice(choices[name]) for name in names}

    def sample_step(self):
        while True:
            (sample,) = self.random.choices(list(SAMPLERS), SAMPLERS.values())
            try:
                return sample(self)
            except NoSuitableColumn:
                continue

    def amplifies_rounding(self):
        """Return whether the last bit of a learned mean may change an id or a comparison."""
        first_mean_index = next(
            (n for n, x in enumerate(self.steps) if isinstance(x, MEAN_STEPS)), None
        )
        subsequent_steps = [] if first_mean_index is None else self.steps[first_mean_index + 1 :]
        return any(
            not isinstance(step, CONTINUOUS_STEPS) or getattr(step, "by", None)
            for step in subsequent_steps
        )


def sample_scaler(chain):
    scaler = chain.random.choice([sk.ZScore, sk.ZScore, sk.ScaleTo01, sk.MinMax])
    options = chain.sample_options(suffix=True, dtype=[np.float64])
    if scaler is not sk.ZScore:
        options |= chain.sample_options(clip=[True])
    if scaler is sk.MinMax:
        options |= {"min_value": -1, "max_value": 3}
    if chain.random.random() < 0.15:
        (by,) = chain.sample_names(["text", "id"], 1)
        return scaler(chain.sample_names(NUMBERS), by=by, **options)
    return scaler(chain.sample_columns(NUMBERS), **options)


def sample_numeric_step(chain):
    columns, options = chain.sample_columns(NUMBERS), chain.sample_options(suffix=True)
    boundaries = [-1, 0.1, 0.7, 0.7, 2, 100][: chain.random.choice([2, 6])]
    return chain.random.choice(
        [
            sk.Bucketize(columns, chain.random.randint(1, 7), **options),
            sk.ApplyBuckets(columns, boundaries, **options),
            sk.ApplyBucketsWithInterpolation(columns, boundaries, **options),
            sk.ScaleToGaussian(columns, **options),
        ]
    )


def sample_fill_missing(chain):
    strategy = chain.random.choice(["mean", "mean", "median", "most_frequent", "constant"])
    kinds = NUMBERS if strategy in ("mean", "median") else (*NUMBERS, "text", "texts")
    options = chain.sample_options(suffix=True, dtype=[np.float32, np.float64])
    add_indicator = chain.random.random() < 0.5
    return sk.FillMissing(
        chain.sample_columns(kinds), strategy, add_indicator=add_indicator, **options
    )


def sample_vocabulary(chain):
    options = chain.sample_options(top_k=[2], min_df=[2], shared=[True], suffix=True)
    oov_options = [{}, {}, {"num_oov_buckets": 3}, {"reserve_ids": True}, {"default_value": 1}]
    options |= chain.random.choice([*oov_options, {"as_category": True}])
    return sk.Vocabulary(chain.sample_token_columns(), **options)


def sample_token_step(chain):
    columns, options = chain.sample_token_columns(), chain.sample_options(suffix=True)
    return chain.random.choice(
        [
            sk.HashStrings(columns, 7, **options, **chain.sample_options(key=[(1, 2)])),
            sk.TargetEncode(columns, cv=2, **options, **chain.sample_options(smooth=[0, 2.0])),
        ]
    )


def sample_cross(chain):
    chain.reads_numbers_as_tokens = True
    return sk.Cross(chain.sample_names(["text", "id", "number"], 2), suffix=f"_{len(chain.steps)}")


def sample_text_step(chain):
    columns, options = chain.sample_names(["text", "texts"]), chain.sample_options(suffix=True)
    bigram_options = {"ngram_range": (1, 2), "ngrams_separator": "_"}
    return chain.random.choice(
        [
            sk.Tokenize(columns, **options, **chain.sample_options(stop_words=["english"])),
            sk.CharNGrams(columns, **options, **chain.sample_options(within_words=[False])),
            sk.NormalizeText(columns, **options, **chain.sample_options(strip_accents=[True])),
            sk.NGrams(columns, " ", **bigram_options, **options),
            sk.BagOfWords(columns, ", ", **bigram_options, **options),
        ]
    )


def sample_tfidf(chain):
    options = chain.sample_options(norm=["l2"], sublinear_tf=[True], smooth=[False])
    names = [
        name for name in chain.sample_names(["ids"]) if f"{name}_vocab_index" not in chain.kinds
    ]
    if not names:
        raise NoSuitableColumn
    return sk.TFIDF(names, **options)


def sample_list_step(chain):
    how = chain.random.choice(["mean", "sum", "min", "max", "length", "pad", "pad", "distinct"])
    if how in ("mean", "sum", "min", "max"):
        return sk.Pool(chain.sample_names(["numbers"]), how)
    names = chain.sample_names(["numbers", "texts", "ids"])
    if how == "pad":
        return sk.Pad(names, 3, **chain.sample_options(keep=["last"], side=["left"]))
    return sk.Pool(names, how) if how == "length" else sk.DeduplicateTensorPerRow(names)


def sample_derive(chain):
    kind, formulas = chain.random.choice(
        [("number", NUMBER_FORMULAS)] * 3 + [("text", TEXT_FORMULAS), ("numbers", LIST_FORMULAS)]
    )
    names = [f"col({name!r})" for _ in "ab" for name in chain.sample_names([kind], 1)]
    formula = chain.random.choice(formulas).format(*names)
    return sk.Derive(
        {f"derived_{len(chain.steps)}": formula}, **chain.sample_options(dtype=[np.float64])
    )


def sample_date_parts(chain):
    parts = chain.random.sample(["year", "month", "day", "weekday", "hour", "week", "epoch"], 2)
    options = chain.sample_options(cyclic=[True], tz=["Europe/Oslo"])
    return sk.DateParts(chain.sample_columns(["time"]), parts, **options)


def sample_to_number(chain):
    return sk.ToNumber(chain.sample_names(["amount"]), thousands=",")


def sample_flatten(chain):
    return sk.Flatten(chain.sample_columns(["object"]))


SAMPLERS = {
    sample_scaler: 7,
    sample_fill_missing: 6,
    sample_vocabulary: 4,
    sample_derive: 4,
    sample_numeric_step: 3,
    sample_text_step: 3,
    sample_token_step: 3,
    sample_list_step: 5,
    sample_tfidf: 40,
    sample_date_parts: 6,
    sample_to_number: 6,
    sample_flatten: 3,
    sample_cross: 2,
}
