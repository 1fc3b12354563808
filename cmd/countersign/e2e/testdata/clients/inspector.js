// The Inspector's command line, run once for each call. Arguments: the protocol era, and a folder for its state.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { headers, serve, url } from "./calls.js";

const [era, home] = process.argv.slice(2);
const inspector = join(import.meta.dirname, "node_modules/.bin/mcp-inspector");

await serve(({ name, arguments: args }) => {
  const flags = {
    "--server-url": url,
    "--transport": "http",
    "--protocol-era": era,
    "--header": `Authorization: ${headers.Authorization}`,
    "--method": "tools/call",
    "--tool-name": name,
    "--tool-args-json": JSON.stringify(args),
  };
  // An error result makes it exit with a failure, so only the output counts.
  const { stdout } = spawnSync(inspector, ["--cli", ...Object.entries(flags).flat()], {
    env: { ...process.env, HOME: home },
    stdio: ["ignore", "pipe", "inherit"],
  });
  return JSON.parse(stdout);
});
