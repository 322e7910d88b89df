// A mock that speaks HTTP/2 alone. Usage: node http2_server.js KEY CERTIFICATE
const fs = require("fs");
const http2 = require("http2");

// Reads the whole body first, and takes only a token that says it is fresh.
function guard(stream, seen) {
  const pieces = [];
  stream.on("data", (piece) => pieces.push(piece));
  stream.on("end", () => {
    if (stream.destroyed || stream.aborted) return;
    stream.respond({ ":status": seen.includes("fresh") ? 200 : 401 });
    stream.end(`whole: ${Buffer.concat(pieces).length}\n`);
  });
}

function serve(stream, headers) {
  console.log(JSON.stringify(headers));
  stream.on("error", () => {});
  const seen = headers.authorization ?? "none";
  if (headers[":path"] === "/guarded") return guard(stream, seen);
  stream.respond({ ":status": 200, "x-seen": seen }, { waitForTrailers: true });
  stream.on("wantTrailers", () => stream.sendTrailers({ "x-last": seen }));
  if (headers[":path"] === "/mirror") stream.pipe(stream);
  else if (headers[":path"] === "/large") stream.end(Buffer.alloc(3 << 20));
  else stream.end(`${headers[":method"]} ${headers[":path"]} ${seen}\n`);
}

const [key, cert] = process.argv.slice(2).map((path) => fs.readFileSync(path));
const secure = http2.createSecureServer({ key, cert, maxSessionMemory: 999 }).on("stream", serve);
const plain = http2.createServer().on("stream", serve);
secure.listen(8443, "127.0.0.1", () => plain.listen(8080, "127.0.0.1", () => console.log("ready")));
