import { createMCPClient } from "@ai-sdk/mcp";
import { generateText, stepCountIs } from "ai";

export async function reply(model, url, token, chat, turn, text) {
  const headers = { Authorization: `Bearer ${token}`, "Tower-Harness-Run": chat, "Tower-Harness-Turn": turn };
  const gateway = await createMCPClient({ transport: { type: "http", url, headers } });
  try {
    const result = await generateText({ model, tools: await gateway.tools(), prompt: text, stopWhen: stepCountIs(20) });
    return result.text;
  } finally {
    await gateway.close();
  }
}
