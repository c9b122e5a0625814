from collections.abc import Iterator
from pathlib import Path

import pytest

from tower_harness import Harness


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The working directory, with a policy for the operator's commands."""
    (tmp_path / "harness.toml").write_text('[store]\nurl = "sqlite:harness.db"\n')
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def harness(folder: Path) -> Iterator[Harness]:
    with Harness(store="sqlite:harness.db", approval={"wait": "1ms"}) as harness:
        yield harness
