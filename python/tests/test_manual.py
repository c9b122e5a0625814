"""The samples run as they are written, each page's in order."""

import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

MANUAL = Path(os.environ.get("MANUAL") or Path(__file__).parents[2] / "docs/python.md")


@pytest.mark.parametrize("page", ["manual", "readme"])
def test_the_samples_run(page: str, folder: Path) -> None:
    text = MANUAL.read_text() if page == "manual" else metadata.metadata("tower-harness")["Description"]

    def blocks(language: str) -> str:
        return "\n".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text))

    assert "assert " in blocks("python")
    (folder / "harness.toml").write_text(blocks("toml"))
    (folder / "samples.py").write_text(blocks("python"))
    subprocess.run([sys.executable, "samples.py"], check=True)
