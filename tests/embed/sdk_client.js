// Drives a server with the official SDK. Arguments: the SDK's folder, the calls as JSON, the server.
const [folder, calls, command, ...args] = process.argv.slice(2);
const load = require("node:module").createRequire(`${folder}/`);
const { Client } = load("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = load("@modelcontextprotocol/sdk/client/stdio.js");

async function main() {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const { tools } = await client.listTools();
  const answers = [];
  for (const [name, input, timeout] of JSON.parse(calls)) {
    const call = client.callTool({ name, arguments: input }, undefined, { timeout });
    answers.push(await call.catch((error) => ({ code: error.code })));
  }
  await client.close();
  const names = tools.map((tool) => tool.name);
  console.log(JSON.stringify({ names, answers, rules: client.getInstructions() }));
}

main();
