"""docs/reference/guarantees.md names only tests that exist."""

import re

from tests.docs.pages import ROOT

PAGE = ROOT / "docs/reference/guarantees.md"


def test_every_guarantee_names_tests_that_exist():
    text = PAGE.read_text()
    files = dict(re.findall(r"^\[(\S+)\]: (\S+)$", text, re.M))
    rows = [row for row in re.findall(r"^\| .*", text, re.M) if not row.startswith("| Guarantee")]
    assert rows
    for row in rows:
        named = re.findall(r"\[`(test_\w+)`\]\[(\S+?)\]", row)
        assert 0 < len(named) == row.count("`test_"), row
        for test, file in named:
            assert f"def {test}(" in (PAGE.parent / files[file]).read_text(), test
