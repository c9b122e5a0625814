"""Checks that what the manual points to exists, and that its Rust samples and examples are run."""

import re
import sys

from pages import PAGES, ROOT, blocks, commands, prose


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links():
    for page in PAGES:
        for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
            # A crate's README is also its rustdoc, where a link may name an item.
            is_item = page.parent.name.startswith("tower-") and not re.search(r"[./#]", link)
            if is_item or "://" in link:
                continue
            file, _, anchor = link.partition("#")
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and target in PAGES and anchor not in anchors(target)):
                yield page, f"the link {link} leads nowhere"


def uncompiled_samples():
    for page in {page for page, _ in blocks("rust")}:
        if page.parent.name.startswith("tower-"):
            source, path = page.parent / "src/lib.rs", "../README.md"
        else:
            source, path = ROOT / "tests/src/lib.rs", f"../../{page.relative_to(ROOT)}"
        if f'include_str!("{path}")' not in source.read_text():
            yield page, f"has Rust, but {source.relative_to(ROOT)} does not include it"
        if re.search(r"(?m)^```rust.*ignore", PAGES[page]):
            yield page, "has a sample that is ignored"


def stray_commands():
    checks = "".join(path.read_text() for path in (ROOT / ".ci/checks").iterdir())
    benches = {path.stem for path in ROOT.glob("*/benches/*")}
    for page, command in commands():
        for name in re.findall(r"--example (\w+)", command):
            if not re.search(rf"(--example|for example in[\w ]*) {name}\b", checks):
                yield page, f"no check runs the example {name}"
        for name in re.findall(r"--bench ([a-z_]+)", command):
            if name not in benches:
                yield page, f"there is no benchmark {name}"
        for path in re.findall(r"(?<![\w/])(?:\.ci|scripts)/[\w/.-]+", command):
            if not (ROOT / path).exists():
                yield page, f"there is no {path}"


faults = [*broken_links(), *uncompiled_samples(), *stray_commands()]
if faults:
    sys.exit("\n".join(f"{page.relative_to(ROOT)}: {fault}" for page, fault in faults))
print(f"The references of {len(PAGES)} pages hold.")
