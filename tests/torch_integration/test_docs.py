"""The Python snippets of each page in docs/ that has the line `<!-- tested -->`.

Each `##` section is one test. It runs the snippets above the first such heading and then its own, and must
assert something. A section that cannot run in this process says why: `<!-- needs two processes -->`.
"""

import re
import sys
import types
from pathlib import Path

import pytest

from torch_integration.compiler import fresh_compiler  # noqa: F401

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {
    page.name: text for page in sorted(DOCS.glob("*.md")) if "<!-- tested -->" in (text := page.read_text())
}


def snippets(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def sections(page):
    """Return the text above the first heading, and that of each section that has a snippet, by its title."""
    introduction, *rest = PAGES[page].split("\n## ")
    return introduction, {text.partition("\n")[0]: text for text in rest if snippets(text)}


def run_section(page, title):
    introduction, by_title = sections(page)
    source = "\n".join(snippets(introduction) + snippets(by_title[title]))
    assert "assert" in source
    module = sys.modules["snippet"] = types.ModuleType("snippet")  # torch.compile imports a function's module
    exec(compile(source, f"{page}: {title}", "exec"), vars(module))


def test_the_guides_are_tested():
    assert {"compile.md", "drop-in.md", "training.md"} <= PAGES.keys()
    assert all(sections(page)[1] for page in PAGES)


@pytest.mark.parametrize(
    ("page", "title"),
    [
        (page, title)
        for page in PAGES
        for title, text in sections(page)[1].items()
        if "<!-- needs " not in text
    ],
)
def test_section(page, title, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A snippet may write files.
    run_section(page, title)
