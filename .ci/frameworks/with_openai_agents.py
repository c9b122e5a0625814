from agents import Agent, Model, Runner
from agents.mcp import MCPServerStreamableHttp


async def reply(model: Model, url: str, token: str, chat: str, turn: str, text: str) -> str:
    async with MCPServerStreamableHttp(
        {"url": url, "headers": {"Authorization": f"Bearer {token}"}},
        tool_meta_resolver=lambda _: {"tower-harness/run": chat, "tower-harness/turn": turn},
    ) as gateway:
        result = await Runner.run(Agent("support", model=model, mcp_servers=[gateway]), text)
    return str(result.final_output)
