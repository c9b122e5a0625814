from typing import Any

from pydantic_ai import Agent, RunContext
from pydantic_ai.mcp import CallToolFunc, MCPToolset, ToolResult
from pydantic_ai.models import Model


async def named(ctx: RunContext[Any], call: CallToolFunc, tool: str, args: dict[str, Any]) -> ToolResult:
    meta = {"tower-harness/run": ctx.conversation_id, "tower-harness/turn": ctx.run_id}
    return await call(tool, args, metadata=meta)


async def reply(model: Model, url: str, token: str, chat: str, text: str) -> str:
    gateway = MCPToolset(url, auth=token, process_tool_call=named, tool_error_behavior="failed")
    result = await Agent(model, toolsets=[gateway]).run(text, conversation_id=chat)
    return result.output
