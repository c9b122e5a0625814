"""The recipe for a coding agent, in front of the reference filesystem and git servers."""

import asyncio
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from transcript import follow, run

META: Any = {"tower-harness/run": "task-1"}


async def work(project: Path) -> None:
    async with Client(
        StdioServerParameters(command="tower-harness", args=["gateway", "--policy", "coding.toml"])
    ) as mcp:

        async def call(tool: str, **arguments: object) -> object:
            """Returns the failure's code, if there is one."""
            result = await mcp.call_tool(tool, arguments, meta=META)
            return (result.meta or {})["tower-harness/code"] if result.is_error else None

        file, repo = project / "src/a.txt", str(project)
        for text in "ABABA":
            assert await call("write_file", path=str(file), content=text) is None
            assert await call("git_add", repo_path=repo, files=["src"]) is None
            assert await call("git_commit", repo_path=repo, message="Save") is None
            assert file.read_text() == text
        for _ in range(2):
            assert await call("edit_file", path=str(file), edits=[{"oldText": "A", "newText": "AA"}]) is None
        assert file.read_text() == "AAA"
        assert await call("read_text_file", path=str(file)) is None

        assert await call("write_file", path=f"{project}/src/../ci.sh", content="") == "APPROVAL_PENDING"
        assert await call("create_directory", path=f"{project}/new") == "APPROVAL_PENDING"
        assert "git_reset" not in {tool.name for tool in (await mcp.list_tools()).tools}


def test_repeats_run_and_the_rest_is_asked_about() -> None:
    follow("docs/recipes.md")
    project, policy = Path("project").resolve(), Path("coding.toml")
    policy.write_text(policy.read_text().replace("/path/to/project", str(project)))
    (project / "src").mkdir(parents=True)
    run("cd project && git init -q && git config user.name Test && git config user.email test@example.com")

    asyncio.run(work(project))

    assert run("git -C project rev-list --count HEAD") == "5\n"
    assert {path.name for path in project.iterdir()} == {".git", "src"}
