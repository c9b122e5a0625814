"""The in-process examples of docs/frameworks.md, run from its own text."""

import os
import re
from pathlib import Path
from typing import Any

import pytest
from drivers import openai_model, pydantic_model
from scripted import Script, ScriptedChatModel
from shop import refund

# A copy of the tests is told where the manual is.
PAGE = Path(os.environ.get("MANUAL") or Path(__file__).parents[3] / "docs/python.md").with_name("frameworks.md")
MODELS = [lambda script: ScriptedChatModel(script=script), openai_model, pydantic_model]


@pytest.mark.parametrize("number", range(3), ids=["langchain", "openai-agents", "pydantic-ai"])
def test_an_example_refunds_after_its_pause(
    number: int, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    page = PAGE.read_text().split("\n## At the gateway")[0]
    shared, *examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == len(MODELS)
    monkeypatch.chdir(tmp_path)
    script = Script(refund())
    names: dict[str, Any] = {"model": MODELS[number](script), "__name__": __name__}
    exec(shared + examples[number], names)
    names["harness"].close()
    assert "order_id" in capsys.readouterr().out
    assert script.take_answers() == ["Refunded 1000 cents."]
