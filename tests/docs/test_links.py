"""Every link and file name in the manual leads somewhere."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import DOCS, tokens_of
from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md"), *(ROOT / "deploy").glob("*.md")])


def inline_tokens(page):
    return [child for token in tokens_of(page) for child in token.children or ()]


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    tokens = tokens_of(page)
    headings = [tokens[place + 1] for place, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline_tokens(page)]
    broken = []
    for link in (urlsplit(target) for target in targets if target):
        if link.scheme:
            continue
        file = page.parent / unquote(link.path) if link.path else page
        if not file.exists() or (link.fragment and link.fragment not in anchors(file)):
            broken.append(link.geturl())
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_anchor_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `one` title\n[a](#the-one-title) [b](page.md#other) ![c](gone.png)\n")
    assert broken_links(page) == ["page.md#other", "gone.png"]


def test_the_readme_links_to_every_page():
    linked = {token.attrs.get("href") for token in inline_tokens(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in DOCS.glob("*.md")} - linked == set()


def test_the_source_files_that_the_architecture_page_names_exist():
    named = [
        token.content
        for token in inline_tokens(DOCS / "architecture.md")
        if token.type == "code_inline" and token.content.endswith(".py")
    ]
    assert "flows/retrain.py" in named
    assert [name for name in named if not (ROOT / name).exists()] == []
