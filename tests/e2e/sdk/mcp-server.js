// An MCP server on loopback, over TLS. It prints its port, and then each tool that is called.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const mcp = new McpServer({ name: "notes", version: "1" });
for (const tool of ["search", "erase"]) {
  mcp.registerTool(tool, {}, async ({ _meta, sendNotification }) => {
    console.log(tool);
    const params = { progressToken: _meta.progressToken, progress: 1 };
    await sendNotification({ method: "notifications/progress", params });
    await mcp.server.ping();
    return { content: [{ type: "text", text: `${tool} has run` }] };
  });
}
mcp.registerResource("note", "note://1", {}, async () => {
  console.log("note");
  return { contents: [] };
});
const transport = new StreamableHTTPServerTransport({
  sessionIdGenerator: randomUUID,
  onsessionclosed: () => console.log("closed"),
});
await mcp.connect(transport);

const pem = readFileSync(process.argv[2]);
const server = createServer({ key: pem, cert: pem }, (request, response) => transport.handleRequest(request, response));
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
