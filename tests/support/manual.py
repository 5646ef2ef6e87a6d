"""The manual's pages, and their examples."""

import re
import shutil

import pytest

from support.files import ROOT, SAMPLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_EXAMPLE = re.compile(r"(<!-- needs TensorFlow -->\n)?```python\n(.*?)```", re.DOTALL)


def examples(needs_tensorflow):
    """Those of a page are one program."""
    for page in PAGES:
        found = _EXAMPLE.findall(page.read_text())
        if codes := [code for mark, code in found if bool(mark) == needs_tensorflow]:
            yield pytest.param("\n".join(codes), id=page.name)


def run_example(code, folder, monkeypatch):
    shutil.copytree(SAMPLES, folder / "samples")
    monkeypatch.chdir(folder)
    exec(code, {})
