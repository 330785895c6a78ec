"""`Derive` formulas, compared with NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests.helpers import NAN, to_columns, transform_on_all_backends


def propagate_missing(function):
    """Wrap `function` to return NaN wherever an argument is NaN."""
    return lambda *x: np.where(np.isnan(np.broadcast_arrays(*x)).any(0), NAN, function(*x))


UNARY = {
    f"{name}({{}})": getattr(np, name)
    for name in ["log", "log1p", "exp", "sqrt", "abs", "floor", "ceil", "round", "sin", "cos"]
}
UNARY |= {"(-{})": np.negative, "(not {})": np.logical_not}
BINARY = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.remainder},
    **{"//": np.floor_divide, "<": np.less, ">=": np.greater_equal, "==": np.equal},
    **{"!=": np.not_equal, "and": np.logical_and, "or": np.logical_or},
}
TEMPLATES = UNARY | {f"({{}} {operator} {{}})": function for operator, function in BINARY.items()}
TEMPLATES |= {"min({}, {})": np.minimum, "max({}, {})": np.maximum, "({} ** 2)": np.square}
TEMPLATES |= {"({} in (1, -2.5))": lambda x: np.isin(x, [1, -2.5])}
VALUES = [0.0, 1.0, -2.5, 0.3, 700.0, NAN]
DATA = {"a": np.repeat(VALUES, 6), "b": np.tile(VALUES, 6)}


def extend_formulas(operands):
    def apply_template(template, *args):
        texts, values = zip(*args[: template.count("{}")], strict=True)
        with np.errstate(all="ignore"):
            return template.format(*texts), propagate_missing(TEMPLATES[template])(*values)

    def build_conditional(if_true, condition, if_false):
        chosen = np.where(
            np.isnan(condition[1]), NAN, np.where(condition[1], if_true[1], if_false[1])
        )
        return f"({if_true[0]} if {condition[0]} else {if_false[0]})", chosen

    return st.builds(
        apply_template, st.sampled_from(list(TEMPLATES)), operands, operands
    ) | st.builds(build_conditional, operands, operands, operands)


FORMULAS = st.recursive(
    st.sampled_from([*DATA.items(), ("2", 2.0), ("0.5", 0.5)]), extend_formulas, max_leaves=8
)


@settings(max_examples=300)
@given(FORMULAS)
def test_random_formulas_equal_numpy(formula):
    text, expected = formula
    step = sk.Derive({"r": f"{text} + (a if 0 else 0)"}, dtype=np.float64)
    result = step.fit_transform(DATA)
    np.testing.assert_allclose(
        result["r"], np.where(np.isfinite(expected), expected, NAN), rtol=1e-13
    )
    for row in result.to_list():
        assert step.transform_one({"a": row["a"], "b": row["b"]}) == row


FORMULA_FRAGMENTS = "a b t v x[] . ( ) [ ] , + - ** / < == in not if else 1 0 1e999 'x' \""
FORMULA_FRAGMENTS += " log len sum col lambda : __import__ é # \\"


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from([*FORMULA_FRAGMENTS.split(), " ", "\n"]), max_size=9).map("".join)
    | st.text(max_size=9)
)
def test_any_text_gives_a_result_or_an_error_with_its_position(text):
    record = {"a": 1, "b": 2.5, "t": "x", "v": [1, 2], "x": [3]}
    try:
        result = sk.Derive({"r": text}).fit([record]).transform_one(record)
    except InputError as error:
        assert "column" in str(error)
    except ValueError as error:
        assert "at character" in str(error)
        assert str(error).endswith("^")
    else:
        assert "r" in result


ORDER = {
    "items": [{"price": 2.5, "n": 2}, {"price": "1.5", "n": 4}],
    "unit price": 3,
    "city": "Zu\u0308rich",
    "home": "Zürich",
    "sent": "2024-03-10T10:00Z",
    "at": "2024-03-10T10:30:00+01:00",
    "gap": None,
    "vip": "TRUE",
}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("sum(items[].price * items[].n)", 11),
        ("items[].n / max(items[].n)", [0.5, 1]),
        ("mean(items[].n) + len(items) + items[-1].n", 9),
        ('clip(col("unit price"), 0, 2) + round(items[0].price / 8, 1)', 2.3),
        ('(city == "Zürich") + (city != home) + (city not in ("Oslo", "Lima")) + len(city)', 8),
        ("sent - at", 1800),
        ('at < "2024-03-10T09:31"', 1),
        ("0 if isnull(gap) else gap", 0),
        ("gap > 0 or vip", None),
        ("1 < len(items) <= 2 and vip", 1),
        ("vip / 0", None),
    ],
)
def test_a_formula_gives_the_expected_value(formula, expected):
    step = sk.Derive({"r": formula}, dtype=np.float64)
    assert (
        step.fit_transform(to_columns([ORDER])).to_list()[0]["r"]
        == step.transform_one(ORDER)["r"]
        == expected
    )


def test_later_formulas_and_steps_read_derived_columns():
    steps = [sk.ZScore("x"), sk.Derive({"a": "x + 1", "b": "a * a"}), sk.ScaleTo01("b")]
    prep = MLTransform(steps).fit_batches([{"x": [1]}, {"x": [3]}])
    assert prep.transform_one({"x": 2}) == {"x": 0, "a": 1, "b": 0.25}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (
            "a + lgo(a)",
            r"unknown function 'lgo' \(Did you mean 'log'.*character 5:\n  a \+ lgo\(a\)\n      \^",
        ),
        ("__import__('os').abort()", "character 1"),
        ("a" + "+a" * 1000, "longer than 2,000"),
        ("-" * 60 + "a", "over 50 levels"),
        ("a + 'x'", "text where a number is needed, at character 5"),
        ("naive - aware", "timezone-aware and naive"),
        ("bb", "cannot find column 'bb'"),
    ],
)
def test_an_invalid_formula_raises_value_error(formula, message):
    with pytest.raises(ValueError, match=f"(?s){message}"):
        sk.Derive({"r": formula}).fit(
            {"a": [1], "naive": ["2024-01-01"], "aware": ["2024-01-01T00:00Z"]}
        )


@given(st.lists(st.tuples(*[st.text("a|\\", max_size=3)] * 2), min_size=1, unique=True))
def test_cross_is_injective(pairs):
    step = sk.Cross(["a", "b"])
    crossed = step.fit_transform([{"a": a, "b": b} for a, b in pairs])["a_x_b"]
    assert len(set(crossed)) == len(pairs)
    assert step.transform_one({"a": None, "b": "x"})["a_x_b"] is None


@pytest.mark.parametrize("exponent", [0.5, 2.0, -1.0, 1.0, 3.0])
def test_a_power_is_equal_in_a_record_and_in_a_batch(exponent):
    bases = np.random.default_rng(0).uniform(0.1, 100, 3000)
    data = {"a": bases, "b": np.full(len(bases), exponent)}
    step = sk.Derive({"r": "a ** b", "constant": f"a ** {exponent}"}, dtype=np.float64).fit(data)
    batch = step.transform(data)
    assert [step.transform_one({"a": a, "b": exponent})["r"] for a in bases] == batch["r"].tolist()
    assert batch["r"].tolist() == batch["constant"].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("formula", "expected"),
    [("x == 0.1", 1), ("0.1 < x", 0), ("x <= 1 / 10", 1), ("x in (0.3, 0.1)", 1), ("x != 0.2", 1)],
)
def test_float32_and_float16_are_compared_in_their_own_dtype(formula, expected, dtype):
    fitted = sk.Derive({"r": formula}).fit({"x": np.array([0.1], dtype)})
    assert transform_on_all_backends(fitted, [{"x": 0.1}])[0]["r"] == expected


LARGE_INTEGERS = st.integers(-2, 2).flatmap(
    lambda offset: st.sampled_from([0, 2**53, 2**60, -(2**62)]).map(lambda base: base + offset)
)


@given(LARGE_INTEGERS, LARGE_INTEGERS, st.sampled_from([int, str]))
def test_integers_are_compared_exactly(a, b, convert):
    formulas = {
        "less": "a < b",
        "same": "a == b",
        "literal": f"{b} >= a",
        "among": f"a in ({b}, 9)",
    }
    fitted = sk.MLTransform([sk.Derive(formulas)], remainder="drop").fit({"a": [a], "b": [b]})
    records = [{"a": convert(a), "b": convert(b)}, {"a": None, "b": convert(b)}]
    expected = [dict(zip(formulas, [a < b, a == b, b >= a, a == b], strict=True))]
    assert transform_on_all_backends(fitted, records) == [*expected, dict.fromkeys(formulas)]


def test_a_string_literal_is_parsed_as_the_column_type():
    data = {"store": [1.0, 2.0], "open": [True, False]}
    result = sk.Derive({"r": "store == '1.0' and open == 'true'"}).fit_transform(data)
    assert result["r"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("steps", "formula", "message"),
    [
        ([sk.Vocabulary("a")], "a == 'Oslo'", "text with column 'a', which holds ids"),
        ([sk.HashStrings("a", 9)], "b in ('x', a)", "text with column 'a', which holds ids"),
        ([sk.TargetEncode("a")], "a != 'Oslo'", "text with column 'a', which holds numbers"),
        ([sk.Vocabulary(["a", "b"])], "a == b", "ids of different vocabularies"),
        ([sk.HashStrings("a", 9), sk.HashStrings("b", 8)], "a == b", "different vocabularies"),
        ([], "zip == 2134", "codes with leading zeros"),
    ],
)
def test_a_comparison_of_incompatible_types_is_rejected(steps, formula, message):
    data = {"a": ["Oslo", "Lima"], "b": ["Lima", "Lima"], "zip": ["02134", "10001"]}
    with pytest.raises(ValueError, match=message):
        sk.MLTransform([*steps, sk.Derive({"r": formula})]).fit(data, [0, 1])


def test_ids_of_a_shared_vocabulary_can_be_compared():
    prep = sk.MLTransform([sk.Vocabulary(shared=True), sk.Derive({"r": "a == b"})])
    assert prep.fit_transform({"a": ["x", "y"], "b": ["y", "y"]})["r"].tolist() == [0, 1]
