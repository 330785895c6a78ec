"""A stored model cannot make ONNX Runtime read another file."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skmltransform import ArtifactError, Predictor, ZScore


def create_external_tensor():
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="other.bin")
    return tensor


def create_graph(*nodes, **fields):
    return helper.make_graph(nodes, "graph", [], [], **fields)


def create_node(operator, **attributes):
    return helper.make_node(operator, [], ["w"], **attributes)


CONSTANT, SPARSE = (
    create_node("Constant", value=create_external_tensor()),
    helper.make_sparse_tensor(create_external_tensor(), create_external_tensor(), [1]),
)
FUNCTION = helper.make_function("", "f", [], ["w"], [CONSTANT], [])
MODELS = {
    "initializer": (create_graph(initializer=[create_external_tensor()]), []),
    "sparse initializer": (create_graph(sparse_initializer=[SPARSE]), []),
    "constant": (create_graph(CONSTANT), []),
    "sparse constant": (create_graph(create_node("Constant", sparse_value=SPARSE)), []),
    "subgraph": (create_graph(create_node("If", then_branch=create_graph(CONSTANT))), []),
    "function": (create_graph(create_node("f")), [FUNCTION]),
    "context": (
        create_graph(
            create_node("EPContext", domain="com.microsoft", ep_cache_context="other.bin")
        ),
        [],
    ),
    "locale": (create_graph(create_node("StringNormalizer", locale="other.bin")), []),
}


@pytest.mark.parametrize("case", MODELS)
def test_a_model_that_references_a_file_is_rejected(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.ones(1, np.float32).tofile("other.bin")
    data, (body, functions) = {"x": [1.0, 2.0]}, MODELS[case]
    predictor = Predictor.from_pipeline(make_pipeline(ZScore(), Ridge()).fit(data, [1, 2]), data)
    predictor._scorer.graph = helper.make_model(body, functions=functions).SerializeToString()
    predictor.save(tmp_path)
    with pytest.raises(ArtifactError, match="could read other files"):
        Predictor.load(tmp_path)
