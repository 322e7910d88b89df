// Speaks HTTP/2 on port 9443, for the web server on port 80. Usage: node http2_front.js KEY CERTIFICATE
const fs = require("fs");
const http = require("http");
const http2 = require("http2");

function pass(request, response) {
  const fields = Object.entries(request.headers).filter(([name]) => name[0] !== ":");
  const headers = { ...Object.fromEntries(fields), host: request.authority, "x-version": "2" };
  const options = { host: "127.0.0.1", method: request.method, path: request.url, headers };
  const sent = http.request(options, (reply) => {
    response.writeHead(reply.statusCode, reply.headers);
    reply.pipe(response);
  });
  request.pipe(sent.on("error", () => response.destroy()));
}

const [key, cert] = process.argv.slice(2).map((path) => fs.readFileSync(path));
http2.createSecureServer({ key, cert }, pass).listen(9443, "127.0.0.1", () => console.log("ready"));
