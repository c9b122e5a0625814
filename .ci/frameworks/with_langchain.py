from fastmcp.client.transports import StreamableHttpTransport
from langchain.agents import create_agent
from langchain.chat_models import BaseChatModel
from langchain.mcp import MCPAdapter


async def reply(model: BaseChatModel, url: str, token: str, chat: str, turn: str, text: str) -> str:
    headers = {"Tower-Harness-Run": chat, "Tower-Harness-Turn": turn}
    async with MCPAdapter(StreamableHttpTransport(url, headers=headers, auth=token)) as gateway:
        agent = create_agent(model, await gateway.list_tools())
        result = await agent.ainvoke({"messages": [{"role": "user", "content": text}]})
    return str(result["messages"][-1].text)
