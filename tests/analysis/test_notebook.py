import html

import numpy as np
import pytest
from support import files
from support.made_up import HOSTILE_NAMES, node, stats

from tfwire import analysis

pytestmark = pytest.mark.one_backend


def test_a_long_path_is_shown_briefly():
    chain = [node(f"n{i}", 100 * i + 50 * (i == 701), 1, [f"n{i - 1}"]) for i in range(1000)]
    path = analysis.critical_path(stats(*chain))
    assert len(repr(path)) < 1000 and "... 998 more" in repr(path)
    page = path._repr_html_()
    assert len(page) < 10_000 and "the longest 10 of 1,000" in page and ">n701<" in page


def test_every_result_has_units_and_stays_short():
    results = analysis.summary(files.CONVNET), analysis.memory(files.CONVNET)
    for result in (*results, analysis.diff(files.BEFORE, files.AFTER)):
        assert len(repr(result)) < 3000 and len(result._repr_html_()) < 20_000
    assert "54.3 MiB" in results[1]._repr_html_()
    assert "median 250 us" in analysis.summary(stats(node("a", 0, 250)))._repr_html_()


def test_names_stay_text():
    step = stats(*map(node, HOSTILE_NAMES))
    page = analysis.summary(step, by="node")._repr_html_()
    assert html.escape(HOSTILE_NAMES[0]) in page and "<script" not in page and "\x1b" not in page


@pytest.mark.parametrize(
    ("step", "count"),
    [("70-", 3), ("0, 20-40", 4), (["10", 20, range(30, 41)], 4), (np.int64(10), 1)],
)
def test_steps_are_picked_as_on_the_command_line(step, count):
    assert analysis.summary(files.CONVNET, step=step).steps == count


def test_a_step_that_is_no_number():
    with pytest.raises(ValueError, match="such as 7, 10-20"):
        analysis.summary(files.CONVNET, step="ten")
