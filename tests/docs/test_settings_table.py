"""The table of settings in docs/reference/server.md agrees with `memorystore serve`."""

from dataclasses import fields

from memorystore_server import Config
from memorystore_server.cli import serve
from tests.docs.pages import ROOT


def test_the_manual_lists_every_setting_with_its_default():
    manual = (ROOT / "docs/reference/server.md").read_text()
    table = manual.partition("## Settings")[2].partition("\n## ")[0]
    rows = [line.replace("`", "").split("|") for line in table.splitlines() if line[:3] == "| `"]
    expected = {f"MEMORYSTORE_{s.name.upper()}": "" for s in fields(Config) if s.metadata["secret"]}
    expected |= {option.opts[0]: str(option.default or "") for option in serve.params}
    assert {row[1].strip(): row[2].strip() for row in rows} == expected
