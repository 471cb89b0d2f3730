"""Each link of the docs leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_pages_that_the_code_names_exist():
    sources = [
        *ROOT.glob("*/tocsin_*/**/*.py"),
        *ROOT.glob("contracts/**/*.sol"),
        *ROOT.glob("benchmarks/*.py"),
    ]
    named = {name for source in sources for name in re.findall(r"docs/[\w-]+\.md", source.read_text("utf-8"))}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
