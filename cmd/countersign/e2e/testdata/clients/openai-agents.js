// OpenAI Agents, with a scripted model that makes one call. The result is what that model is shown next.
import { Agent, MCPServerStreamableHttp, run, setTracingDisabled } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { asResult, headers, serve, url } from "./calls.js";

setTracingDisabled(true); // traces would go to the internet
const server = new MCPServerStreamableHttp({ url, requestInit: { headers } });
await server.connect();

await serve(async ({ name, arguments: args }) => {
  const model = new ScriptedModel([[functionCall(name, args, { callId: "call" })], [assistantMessage("Done.")]]);
  await run(new Agent({ name: "support", model, mcpServers: [server] }), "Make the call.");
  return asResult(model.lastCall.request.input.at(-1).output);
});
