"""The examples in the README and the manual run, and print what they are shown to print."""

import re
from pathlib import Path

import pytest

import mce

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A text block straight after a Python block is its output.
EXAMPLE = re.compile(
    r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE
)


def comparable(output):
    """Without rounding noise, which differs between machines, and without line breaks."""
    return " ".join(re.sub(r"\d(\.\d+)?e(-\d\d|\+00)|\d+ digits", "~", output).split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_lead_somewhere(page, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "example"}
    for code, shown in EXAMPLE.findall(text):
        exec(compile(code, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or comparable(printed) == comparable(shown)
    prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / target).exists()


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in mce.__all__ if not re.search(rf"`{name}[`(]", reference)] == []
