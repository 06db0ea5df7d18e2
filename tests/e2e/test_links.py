"""The links between the Markdown files."""

import os
import urllib.parse

from harness.manual import anchors, links
from services.paths import ROOT


def pages():
    for folder, below, files in os.walk(ROOT):
        below[:] = set(below) - {".git", "build", "node_modules"}
        yield from (os.path.relpath(f"{folder}/{f}", ROOT) for f in files if f.endswith(".md"))


def targets(page):
    """The path and the anchor of each relative link."""
    for link in map(urllib.parse.urlsplit, links(page)):
        if not link.scheme:
            path = (ROOT / page).parent / link.path if link.path else ROOT / page
            yield os.path.relpath(path, ROOT), link.fragment


def test_every_link_leads_to_a_file_and_a_heading():
    headings = {page: anchors(page) for page in pages()}
    assert "limits" in headings["README.md"]
    broken = [
        f"{page}: {path}#{anchor}"
        for page in headings
        for path, anchor in targets(page)
        if not (ROOT / path).exists() or (anchor and anchor not in headings.get(path, ()))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_leads_to_every_page():
    reached = ["README.md"]
    for page in reached:
        reached += {path for path, _ in targets(page) if path.endswith(".md")} - set(reached)
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - set(reached) == set()
