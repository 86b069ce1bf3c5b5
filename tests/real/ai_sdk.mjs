// Two turns of a tool loop, with the default provider of Vercel's AI SDK. Prints each turn's answer.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, name, way] = process.argv.slice(2);
const model = createOpenAI({ baseURL, apiKey: "unused" })(name);
const add = tool({
  description: "Adds two numbers.",
  inputSchema: z.object({ a: z.number(), b: z.number() }),
  execute: ({ a, b }) => a + b,
});
const messages = [];
for (const content of ["Add 2 and 3.", "Now add 10 to that."]) {
  messages.push({ role: "user", content });
  const options = { model, messages, tools: { add }, stopWhen: stepCountIs(4), maxRetries: 0 };
  const result = await (way === "streamed" ? streamText : generateText)(options);
  console.log(await result.text);
  messages.push(...(await result.response).messages);
}
