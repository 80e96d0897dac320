// Runs inside a sandbox. Uses all that mcp-server.js offers, and prints how each call went.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

// The server's ping comes on the stream that the client opens with a GET.
let listens;
const listening = new Promise((resolve) => (listens = resolve));
const transport = new StreamableHTTPClientTransport(new URL(process.argv[2]), {
  fetch: (url, options) => fetch(url, options).finally(() => options.method === "GET" && listens()),
});
const client = new Client({ name: "agent", version: "1" });
await client.connect(transport);
await listening;

const seen = { tools: (await client.listTools()).tools.map((tool) => tool.name), progress: 0 };
seen.resources = (await client.listResources()).resources.length;
for (const name of seen.tools) {
  const call = client.callTool({ name }, undefined, { onprogress: () => seen.progress++ });
  seen[name] = await call.then((result) => result.content[0].text, String);
}
seen.note = await client.readResource({ uri: "note://1" }).then(() => "read", String);
await transport.terminateSession();
await client.close();
console.log(JSON.stringify(seen));
