// Like verdicts.c, for Node's HTTP server. A line ends with "!CODE" if its parser gave an error.
const fs = require("fs");
const http = require("http");
const { Duplex } = require("stream");

const encode = (text) => Buffer.from(text, "latin1").toString("base64");

const server = http.createServer((request) => {
  const entry = { request, pieces: [] };
  request.socket.entries.push(entry);
  request.on("data", (piece) => entry.pieces.push(piece)).on("error", () => {});
});
server.on("clientError", (error, socket) => (socket.problem ??= `!${error.code}`));

async function judge(line) {
  const socket = new Duplex({ read() {}, write: (bytes, encoding, done) => done() });
  socket.entries = [];
  server.emit("connection", socket);
  socket.push(Buffer.from(line, "base64"));
  await new Promise(setImmediate);
  const words = socket.entries
    .filter(({ request }) => request.complete)
    .map(({ request: { method, url, headers }, pieces }) =>
      [method, encode(url), encode(headers.host ?? ""), encode(Buffer.concat(pieces))].join(),
    );
  socket.destroy();
  return [...words, socket.problem ?? ""].join(" ");
}

(async () => {
  for (const line of fs.readFileSync(0, "latin1").split("\n").slice(0, -1))
    console.log(await judge(line));
})();
