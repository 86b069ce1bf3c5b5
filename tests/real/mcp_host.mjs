// One of the official TypeScript clients as a host: node mcp_host.mjs old|new URL KEY, or old|new COMMAND ARGUMENT...

const [generation, target, ...rest] = process.argv.slice(2);
const [{ Client }, { StdioClientTransport }, { StreamableHTTPClientTransport }] = await Promise.all(
  (generation === "old"
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"]
    : ["client", "client/stdio", "client"]
  ).map((name) => import(`@modelcontextprotocol/${name}`)),
);

const client = new Client({ name: "test", version: "1" }, generation === "old" ? {} : { versionNegotiation: { mode: "auto" } });
await client.connect(
  target.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } } })
    : new StdioClientTransport({ command: target, args: rest, env: process.env }),
);

const run = (code, options) =>
  client.callTool({ name: "code_interpreter", arguments: { code } }, ...(generation === "old" ? [undefined] : []), options);

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const made = await run("x = 6\nopen('a.txt', 'w').write('made')\nplt.plot([1])");
const file = await client.readResource({ uri: made.content.at(-1).uri });

const stop = new AbortController();
const onprogress = ({ message }) => message === "halfway" && stop.abort();
const cancelled = await run("import time\nprint('halfway')\ntime.sleep(600)", { signal: stop.signal, onprogress }).catch(() => true);

const answer = await run("x * 7");
const version = client.getNegotiatedProtocolVersion?.();
console.log(JSON.stringify({ version, tools, types: made.content.map((part) => part.type), file: file.contents[0].text, cancelled, answer: answer.content[0].text }));
await client.close();
