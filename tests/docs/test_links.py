"""Every relative link in the repository's Markdown leads to a file, and to a heading in it."""

import re
import subprocess
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.docs.pages import ROOT

PAGES = subprocess.check_output(["git", "ls-files", "*.md"], cwd=ROOT, text=True).splitlines()


def tokens_of(path):
    return MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))


def links_in(path):
    """Yield the target of each link and image."""
    for token in tokens_of(path):
        for child in token.children or []:
            if target := child.attrs.get("href") or child.attrs.get("src"):
                yield target


def anchors_in(path):
    """Return the anchors that GitHub gives the headings. It numbers a repeated heading from 1."""
    tokens, seen, anchors = tokens_of(path), Counter(), set()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return anchors


def is_broken(link, page):
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return False
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    if not (target.exists() and target.is_relative_to(ROOT.resolve())):
        return True
    if url.fragment and target.suffix == ".md":
        return unquote(url.fragment) not in anchors_in(target)
    return False


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_resolves(page):
    path = (ROOT / page).resolve()
    assert [link for link in links_in(path) if is_broken(link, path)] == []


def test_the_readme_links_to_every_page_of_the_docs():
    docs = {page for page in PAGES if page.startswith("docs/")}
    assert docs
    assert docs - set(links_in(ROOT / "README.md")) == set()
