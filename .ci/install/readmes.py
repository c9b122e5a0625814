"""Writes a package for each library's README: its first example, with the dependencies that it lists.

Usage: readmes.py FOLDER SOURCE, where SOURCE takes the place of `git = "URL"`.
"""

import re
import shutil
import sys
from pathlib import Path

project, source = Path(sys.argv[1]), sys.argv[2]


def block(readme, opening):
    found = re.search(rf"^```{opening}(.*?)^```$", readme.read_text(encoding="utf-8"), re.S | re.M)
    return found[1] if found else sys.exit(f"{readme} has no block that matches {opening!r}")


for library in Path().glob("tower-*/src/lib.rs"):
    if library.with_name("main.rs").exists():
        continue
    readme = library.parents[1] / "README.md"
    package = project / f"example-{readme.parent}"
    (package / "src").mkdir(parents=True)
    code = re.sub(r"^#( |$)", "", block(readme, "rust\n"), flags=re.M)
    (package / "src/main.rs").write_text(code, encoding="utf-8")
    dependencies = block(readme, r"toml\n\[dependencies\]\n").replace('git = "URL"', source)
    (package / "Cargo.toml").write_text(
        f'[package]\nname = "{package.name}"\nedition = "2024"\n\n[dependencies]\n{dependencies}'
    )

# Cargo takes features only from the package that it is asked to build.
(project / "Cargo.toml").write_text('[workspace]\nresolver = "3"\nmembers = ["example-*"]\n')
shutil.copy("Cargo.lock", project)
