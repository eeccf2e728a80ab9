"""The Python agents in the guides remember. tests/interop also runs their install commands."""

import pytest

from tests.docs.guides import check_python_agent_guide
from tests.docs.project import new_project


@pytest.fixture
def project(tmp_path):
    with new_project(tmp_path) as project:
        yield project


@pytest.mark.parametrize("guide", ["openai-agents", "langchain"])
def test_the_agent_remembers_its_first_turn(project, guide):
    check_python_agent_guide(project, f"docs/guides/{guide}.md")
