// The TypeScript SDK. Arguments: 1, 2 or 2-stateless, and then a retry loop's file if calls go through one.
import { pathToFileURL } from "node:url";
import { headers, serve, url } from "./calls.js";

const [version, loopFile] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  version === "1"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");

const options = version === "2-stateless" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const client = new Client({ name: "typescript-sdk", version }, options);
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
// The client checks results against the output schemas of the tools that it has listed.
await client.listTools();

const loop = loopFile && (await import(pathToFileURL(loopFile)));
await serve((call) => (loop ? loop.callAndWait(client, call) : client.callTool(call)));
