"""The rules of docs/architecture.md that can be read from the source."""

import ast
import graphlib
import inspect

import pytest

import skmltransform as sk
from tests.helpers import ROOT

LAYERS = [
    *("errors", "columnar", "schema", "adapters", "stats", "ops", "ir", "backends", "planner"),
    *("engines", "inspection", "artifact", "estimator", "transforms", "compose", "converters"),
    *("predictor", "__init__", "beam"),
]
PACKAGE = ROOT / "skmltransform"
TREES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
}
TRANSFORMS = {
    name: cls
    for name, cls in vars(sk).items()
    if inspect.isclass(cls) and cls.__module__.startswith("skmltransform.transforms.")
}


def resolve_module(parts):
    """Return the module that defines a dotted name, as a key of TREES."""
    prefixes = (parts[:length] for length in range(len(parts), -1, -1))
    return next(x for prefix in prefixes for x in (prefix, (*prefix, "__init__")) if x in TREES)


def list_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, *parts in (name.split(".") for name in names):
            if package == "skmltransform":
                yield resolve_module(tuple(parts))


IMPORTS = {module: set(list_imports(tree)) for module, tree in TREES.items()}


def test_no_directory_imports_from_a_later_one():
    edges = [(module, other) for module, others in IMPORTS.items() for other in others]
    assert len(edges) > 300
    assert [(a, b) for a, b in edges if LAYERS.index(b[0]) > LAYERS.index(a[0])] == []


def test_no_module_is_in_an_import_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(TREES)


def find_transform_references(tree):
    """Return the transforms that code refers to: as identifiers, or as whole strings."""
    nodes = (
        node for node in ast.walk(tree) if getattr(getattr(node, "value", None), "id", "") != "beam"
    )  # Beam has a Flatten too
    fields = (value for node in nodes for _, value in ast.iter_fields(node))
    return {value for value in fields if isinstance(value, str)} & TRANSFORMS.keys()


def test_no_module_outside_transforms_refers_to_a_transform():
    assert len(TRANSFORMS) > 25
    core = [module for module in TREES if module[0] not in ("transforms", "__init__")]
    assert [module for module in core if find_transform_references(TREES[module])] == []
    assert [x for x in core if any(other[0] == "transforms" for other in IMPORTS[x])] == []


@pytest.mark.parametrize(
    "source", ["ZScore()", "sk.ZScore", "from x import ZScore", "a == 'ZScore'"]
)
def test_a_reference_to_a_transform_is_detected(source):
    assert find_transform_references(ast.parse(source)) == {"ZScore"}


def find_private_overrides(cls):
    """Return the private members that a class, or a base outside scikit-learn, redefines."""
    return {
        name
        for index, base in enumerate(cls.__mro__)
        if not base.__module__.startswith(("sklearn.", "builtins"))
        for name in vars(base)
        if name.startswith("_") and not name.endswith("__")
        if name != "_sklearn_auto_wrap_output_keys"  # scikit-learn sets it on every subclass
        if any(name in vars(parent) for parent in cls.__mro__[index + 1 :])
    }


@pytest.mark.parametrize("name", TRANSFORMS)
def test_no_transform_overrides_a_private_member(name):
    assert find_private_overrides(TRANSFORMS[name]) == set()


def test_a_private_override_is_detected():
    subclass = type("Custom", (sk.ZScore,), {"_get_plan": None})
    assert find_private_overrides(subclass) == {"_get_plan"}
