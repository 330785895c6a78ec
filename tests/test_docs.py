"""The examples, and every code block of the documentation."""

import doctest
import re
import runpy

import pytest

from tests.helpers import CASES, ROOT, run_python
from tests.transforms.test_conformance import assert_matches

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_doctests_pass_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    for block in re.findall(r"```(?:python|pycon)\n(.*?)```", text, re.DOTALL):
        assert block.startswith(">>> "), "write Python blocks as doctests, so that they run"
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    test = doctest.DocTestParser().get_doctest(text.replace("```", ""), {}, page.name, str(page), 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(optionflags=flags).run(test).failed == 0


def test_the_readme_emits_no_warning_in_a_new_process(tmp_path):
    """Import-time warnings are not raised in the pytest process, which has cached the modules."""
    page = tmp_path / "readme.txt"
    page.write_text(PAGES[0].read_text(encoding="utf-8").replace("```", ""), encoding="utf-8")
    options = "-o", "ELLIPSIS", "-o", "NORMALIZE_WHITESPACE"
    assert run_python("-W", "error", "-m", "doctest", *options, page, cwd=tmp_path) == ""


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs(path, tmp_path):
    assert run_python("-W", "error", path, cwd=tmp_path)


@pytest.mark.parametrize(
    "case", [c for c in CASES if "docs_" in c["name"]], ids=lambda c: c["name"]
)
def test_examples_give_beams_output(case):
    script = runpy.run_path(str(ROOT / "examples/write_then_read.py"))
    write_output, read_output = script["write_then_read"](*script["EXAMPLES"][case["name"][5:]])
    assert_matches(case, case["fit"], write_output, case["fit_out"])
    assert_matches(
        case, case["read"] or case["fit"], read_output, case["read_out"] or case["fit_out"]
    )
