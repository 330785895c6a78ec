"""The install commands in the docs and in error messages."""

import re
import sys
import tomllib

import pytest

import skmltransform as sk
from skmltransform.errors import build_dependency_error
from tests.helpers import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def test_no_command_installs_this_project_from_a_registry():
    paths = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("skmltransform/**/*.py")]
    text = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    assert not re.search(r"skmltransform\[|pip install \W?skmltransform", text)
    extras = re.findall(r'pip install "\.\[([^\]]*)\]"', text)
    assert set(",".join(extras).split(",")) <= EXTRAS.keys()


def test_import_error_names_the_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="to_onnx needs onnx. Run: pip install onnx$"):
        sk.ZScore().fit({"x": [1]}).to_onnx()


@pytest.mark.parametrize(("version", "hint"), [((3, 14), "Run"), ((3, 15), "On 3.14, run")])
def test_a_package_without_a_build_names_the_python_version(version, hint, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", version)
        message = str(build_dependency_error("onnxruntime", "Predictor"))
    assert message.endswith(f"{hint}: pip install onnxruntime")
