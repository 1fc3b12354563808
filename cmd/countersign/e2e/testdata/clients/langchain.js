// LangChain's adapters, in the major version that the argument names, under the node that runs an agent's tool calls.
import { AIMessage } from "@langchain/core/messages";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { asResult, headers, serve, url } from "./calls.js";

async function listTools() {
  const servers = { countersign: { url, headers } };
  if (process.argv[2] === "1") {
    const { MultiServerMCPClient } = await import("langchain-mcp-adapters-1");
    return new MultiServerMCPClient({ mcpServers: servers }).getTools();
  }
  const { MCPAdapter } = await import("@langchain/mcp-adapters");
  return new MCPAdapter({ servers, prefixToolNameWithServerName: false }).listTools();
}

const node = new ToolNode(await listTools());
await serve(async ({ name, arguments: args }) => {
  const [message] = await node.invoke([new AIMessage({ content: "", tool_calls: [{ id: "call", name, args }] })]);
  // Version 1 writes a text that has structured content beside it as JSON.
  return asResult(message.content[0] === "{" ? JSON.parse(message.content) : message.content);
});
