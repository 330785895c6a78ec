"""The names of a graph's output columns."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node
from skmltransform.ops.matrix_blocks import MatrixBlock, Value

MAX_NAME_COUNT = 2**25
# LightGBM or XGBoost rejects these characters, or cannot read them back from a model file.
_SAFE_CHARACTERS = (
    str.maketrans('[]{},:"', "()();;'") | {ord("<"): "lt"} | dict.fromkeys(range(32), "_")
)


def get_feature_names(graph: Graph, input_features: Sequence[str] | None = None) -> list[str]:
    """Return the output names. `input_features` replaces the names of the input columns."""
    if input_features is None:
        prefix = "x" if graph.schema.is_positional else ""
        input_features = [f"{prefix}{name}" for name in graph.input_names]
    aliases = dict(zip(graph.input_names, input_features, strict=True))

    def get_name(node: Node) -> str:
        name, source = str(node.name), node.sources[0]
        if not name.startswith(str(source)):
            return name
        return aliases.get(source, str(source)) + name.removeprefix(str(source))

    if graph.layout is None:
        return list(map(get_name, graph.columns.values()))
    if (width := graph.layout.matrix.width) > MAX_NAME_COUNT:
        raise ValueError(f"At most {MAX_NAME_COUNT:,} features get names; there are {width:,}.")
    names = []
    for node, block in zip(graph.layout.blocks, graph.layout.matrix.blocks, strict=True):
        is_weight = node.spec.is_weight  # its features are named after the step's input
        column = graph.namespace.weighted[node.inputs[0]].inputs[0] if is_weight else node
        names += _list_block_names(get_name(column), block, node.spec.labels)
    if not graph.has_safe_names:
        return _deduplicate(names, list(names))
    names = [name.translate(_SAFE_CHARACTERS) for name in names]
    return _deduplicate(names, [name.replace(" ", "_") for name in names])  # as LightGBM does


def _list_block_names(stem: str, block: MatrixBlock, labels: Any) -> list[str]:
    if type(block) is Value:
        return [stem]
    tokens = [] if labels is None or isinstance(block, Value) else labels.to_pylist()
    prefix = "#" if tokens else ""  # so that an id without a token cannot collide with a token
    unnamed = [f"{prefix}{index}" for index in range(len(tokens), block.width)]
    return [f"{stem}_{suffix}" for suffix in tokens + unnamed]


def _deduplicate(names: list[str], keys: list[str]) -> list[str]:
    """Append primes to names with equal keys, such as "a" with token "b_c" and "a_b" with "c"."""
    used_keys, counts = set(keys), Counter[str]()
    for index, key in enumerate(keys if len(used_keys) < len(keys) else ()):
        primes = "'" * counts[key]
        while primes and key + primes in used_keys:
            primes += "'"
        counts[key] += 1
        used_keys.add(key + primes)
        names[index] += primes
    return names
