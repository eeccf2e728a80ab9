import subprocess
import sys
from pathlib import Path

import pytest

from tests.interop import agents

pytestmark = pytest.mark.timeout(120, func_only=True)


@pytest.fixture(autouse=True)
def _built():
    agents.build()


def test_each_agent_builds_on_what_the_one_before_wrote():
    command = [sys.executable, "-m", "tests.interop.demo"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], encoding="utf-8")

    rest = " ".join(output.split())
    for said in (
        "What should I pack for Oslo?",
        '{"city": "Oslo"}',
        '{"celsius":-3,"city":"Oslo"}',
        "It is -3 °C in Oslo: pack a coat.",
        "On your list: a coat. Thanks to python, go, typescript.",
    ):
        _, found, rest = rest.partition(said)
        assert found, f"{said!r} is missing or out of order in:\n{output}"
