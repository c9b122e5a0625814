"""The manual's pages, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATTERNS = ["*.md", "docs/*.md", "tower-*/README.md"]
PAGES = {path: path.read_text(encoding="utf-8") for pattern in PATTERNS for path in sorted(ROOT.glob(pattern))}
FENCE = re.compile(r"(?ms)^```(\w*)[^\n]*\n(.*?)^```$")


def prose(page):
    return FENCE.sub("", PAGES[page])


def blocks(language):
    """Each block in that language, with its page."""
    return [(page, code) for page, text in PAGES.items() for name, code in FENCE.findall(text) if name == language]


def is_policy(toml):
    return "[dependencies]" not in toml


def commands():
    """Each line of a shell block, and each piece of inline code, with its page."""
    lines = [(page, line) for page, code in blocks("sh") for line in code.splitlines()]
    return lines + [(page, code) for page in PAGES for code in re.findall(r"`([^`]+)`", prose(page))]
