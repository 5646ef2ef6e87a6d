"""The manual's examples run, and the public surface is what is meant."""

import ast
import inspect
import re
from pathlib import Path

import pytest
from support.files import ROOT
from support.manual import PAGES, examples, run_example
from support.running import cli

import tfwire
from tfwire._messages import classes

pytestmark = pytest.mark.one_backend
LAYERS = [
    ["_version", "_errors", "_display", "_patterns", "_structs"],
    ["_text"],
    ["_extras", "_threads"],
    ["_schema"],
    ["_backend"],
    ["_messages"],
    ["_sources"],
    ["_containers"],
    ["_formats"],
    ["_engine"],
    ["_writing"],
    ["_ingestion"],
    ["analysis", "dask"],
    ["compat"],
    ["_cli"],
    ["__init__", "__main__"],
]


@pytest.mark.parametrize("code", list(examples(needs_tensorflow=False)))
def test_examples_run(code, tmp_path, monkeypatch):
    run_example(code, tmp_path, monkeypatch)


def test_the_readme_shows_the_real_summary():
    readme = (ROOT / "README.md").read_text()
    (sample,), (shown,) = (
        re.findall(r"tfwire summary (\S+)", readme),
        re.findall(r"```text\n(.*?)```", readme, re.DOTALL),
    )
    assert "load_batch" in shown and cli("summary", ROOT / sample).out.startswith(shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())
    ):
        assert (page.parent / target).is_file()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_public_names():
    own = {
        "Error",
        "DecodeError",
        "TruncatedError",
        "ChecksumError",
        "FormatError",
        "LimitError",
        "DataLossWarning",
    }
    own |= {
        "read",
        "scan",
        "connect",
        "ingest",
        "effective_options",
        "backend",
        "Writer",
        "Step",
        "Scan",
        "Message",
        "UnknownField",
    }
    assert set(tfwire.__all__) == own | set(classes.__all__)
    assert {name for name in vars(tfwire) if name[0] != "_"} <= {
        *tfwire.__all__,
        "analysis",
        "compat",
        "dask",
    }


def test_every_public_name_has_a_docstring():
    modules = [tfwire, tfwire.analysis, tfwire.dask, tfwire.compat, tfwire.compat.timeline]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    for cls in (
        tfwire.Writer,
        tfwire.Scan,
        tfwire.Message,
        tfwire.StepStats.Builder.__base__,
        type(tfwire.DataType),
    ):
        public += [
            member for name, member in inspect.getmembers(cls, inspect.isroutine) if name[0] != "_"
        ]
    assert [each for each in modules + public if not inspect.getdoc(each)] == []


def imports():
    """Each source file's module, with each module of the package that it imports."""
    package = Path(tfwire.__file__).parent
    for path in package.rglob("*.py"):
        own = ".".join(path.relative_to(package).with_suffix("").parts)
        for statement in ast.walk(ast.parse(path.read_text())):
            if isinstance(statement, ast.ImportFrom) and statement.module.startswith("tfwire"):
                for alias in statement.names:
                    yield own, f"{statement.module}.{alias.name}".removeprefix("tfwire.")


def layer(module):
    """A dataset is one of the formats, and its ingestion stands above the engine."""
    if module.startswith("_dataset"):
        return "_ingestion" if module.startswith("_dataset.ingestion") else "_formats"
    return module.partition(".")[0]


def test_imports_run_one_way():
    rank = {name: index for index, names in enumerate(LAYERS) for name in names}
    for own, other in imports():
        assert layer(other) == layer(own) or rank[layer(other)] < rank[layer(own)], (own, other)


def test_the_analyses_know_no_format():
    found = {other for own, other in imports() if own.startswith("analysis")}
    assert found and [other for other in found if layer(other) == "_formats"] == []
