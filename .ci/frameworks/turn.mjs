// One turn on the Vercel AI SDK. The arguments are the model's address, and then those of `reply`.
import { createOpenAI } from "@ai-sdk/openai";
import { reply } from "./with_vercel_ai.mjs";

const [baseURL, ...turn] = process.argv.slice(2);
console.log(await reply(createOpenAI({ baseURL, apiKey: "none" }).chat("scripted"), ...turn));
