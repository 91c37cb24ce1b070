"""Reads the parts of a Markdown cell that the build and its tests care about."""

import re

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def fences(text: str) -> list[tuple[str, str]]:
    """Each fenced block's language and code."""
    return [(token.info, token.content) for token in _PARSER.parse(text) if token.type == "fence"]


def anchors(text: str) -> list[str]:
    """Each heading's anchor, as JupyterLab names it: its text, with hyphens for spaces."""
    tokens = _PARSER.parse(text)
    titles = [tokens[n + 1] for n, token in enumerate(tokens) if token.type == "heading_open"]
    return [
        "".join(
            part.content for part in title.children or [] if part.type in ("text", "code_inline")
        ).replace(" ", "-")
        for title in titles
    ]


def links(text: str) -> list[str]:
    return re.findall(r'<(?:a|img) [^>]*?(?:href|src)="([^"]*)"', _PARSER.render(text))


def has_prose(text: str) -> bool:
    return any(token.type == "inline" for token in _PARSER.parse(text))
