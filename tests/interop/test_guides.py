"""Each guide works for a new user: in an empty project, from its own install commands."""

import pytest

from tests.docs import guides
from tests.docs.pages import code_blocks
from tests.docs.project import new_project

pytestmark = pytest.mark.timeout(900)  # Each test installs a framework.


@pytest.fixture
def project(tmp_path):
    with new_project(tmp_path) as project:
        project.use_new_checkout()
        yield project


@pytest.mark.parametrize("guide", ["openai-agents", "langchain"])
def test_a_python_agent_remembers(project, guide):
    page = f"docs/guides/{guide}.md"
    project.use_new_virtualenv()
    guides.install(project, page)
    guides.check_python_agent_guide(project, page)


def test_a_javascript_agent_remembers(project):
    page = "docs/guides/openai-agents-js.md"
    project.run("npm init -y")
    guides.install(project, page)
    [program] = code_blocks(page, "js")
    project.write("agent.mjs", program)
    guides.check_agent_guide(project, page)


def test_a_spring_agent_remembers(project):
    page = "docs/guides/spring-ai.md"
    guides.install(project, page)
    for language, name in [
        ("xml", "pom.xml"),
        ("properties", "src/main/resources/application.properties"),
        ("java", "src/main/java/example/Agent.java"),
    ]:
        [text] = code_blocks(page, language)
        project.write(name, text)
    guides.check_agent_guide(project, page)


def test_the_testing_guide_installs_what_its_tests_need(project):
    project.use_new_virtualenv()
    guides.install(project, guides.TESTING_GUIDE)
    guides.check_testing_guide(project)
