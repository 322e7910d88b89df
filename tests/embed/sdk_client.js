// Drives a server with the official SDK. Arguments: the SDK's folder, the calls as JSON, the server.
// The SDK's second major version is held to the revision that has no handshake.
const [folder, calls, command, ...args] = process.argv.slice(2);
const load = require("node:module").createRequire(`${folder}/`);
const isSecond = folder.endsWith("2");
const from = (first, second) => load(`@modelcontextprotocol/${isSecond ? second : first}`);
const { Client } = from("sdk/client/index.js", "client");
const { StdioClientTransport } = from("sdk/client/stdio.js", "client/stdio");

async function main() {
  const settings = isSecond ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
  const client = new Client({ name: "test", version: "1" }, settings);
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const { tools } = await client.listTools();
  const names = tools.map((tool) => tool.name);
  const seen = { names, answers: [], progress: [], rules: client.getInstructions() };
  for (const [name, input, options] of JSON.parse(calls)) {
    if (options?.log)
      options.onprogress = ({ progress }) => {
        seen.progress.push(progress);
        require("node:fs").appendFileSync(options.log, `${progress}\n`);
      };
    const rest = isSecond ? [options] : [undefined, options];
    const call = client.callTool({ name, arguments: input }, ...rest);
    seen.answers.push(await call.catch((error) => ({ code: error.code })));
  }
  if (isSecond) {
    seen.revision = client.getNegotiatedProtocolVersion();
    seen.subscription = await (await client.listen({ toolsListChanged: true })).closed;
  }
  await client.close();
  console.log(JSON.stringify(seen));
}

main();
