"""Reads the Markdown files. A page is named by its path from the project's root."""

import dataclasses
import itertools
import re

from markdown_it import MarkdownIt
from markdown_it.token import Token

from services.paths import ROOT


@dataclasses.dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    code: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def _tokens(page: str) -> list[Token]:
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page: str, *languages: str) -> list[Block]:
    """Its fenced code in those languages."""
    return [
        Block(page, token.map[0] + 1, token.info, token.content)
        for token in _tokens(page)
        if token.type == "fence" and token.map and token.info in languages
    ]


def links(page: str) -> list[str]:
    """The targets of its links and images."""
    parts = [part for token in _tokens(page) for part in token.children or []]
    return [str(part.attrs[name]) for part in parts for name in part.attrs.keys() & {"href", "src"}]


def anchors(page: str) -> set[str]:
    """Its headings, as GitHub spells them after a `#`."""
    return {
        re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-")
        for opening, title in itertools.pairwise(_tokens(page))
        if opening.type == "heading_open"
    }
