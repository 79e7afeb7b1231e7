"""The snippets of docs/training.md. Each asserts what its section says."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "training.md"


def snippets(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


INTRODUCTION, *_rest = PAGE.read_text().split("\n## ")
SECTIONS = {text.partition("\n")[0]: snippets(text) for text in _rest if snippets(text)}


def run_section(title):
    source = "\n".join(snippets(INTRODUCTION) + SECTIONS[title])
    assert "assert" in source
    exec(compile(source, f"{PAGE.name}: {title}", "exec"), {"__name__": __name__})


def test_each_topic_has_a_snippet():
    assert list(SECTIONS) == [
        "Autograd and transforms",
        "Compile and export",
        "Lists",
        "Distributed",
    ]


# two_ranks.py runs the distributed one.
@pytest.mark.parametrize("title", [title for title in SECTIONS if title != "Distributed"])
def test_section(title):
    run_section(title)
