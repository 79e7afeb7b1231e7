"""The snippets of docs/drop-in.md, which assert what the page says."""

from pathlib import Path

from torch_integration.test_docs import snippets

PAGE = Path(__file__).parents[2] / "docs" / "drop-in.md"


def test_the_snippets():
    introduction, *others = snippets(PAGE.read_text())
    assert len(others) == 4
    for snippet in others:
        assert "assert" in snippet
        exec(introduction + snippet, {})
