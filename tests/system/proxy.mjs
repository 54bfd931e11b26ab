// A proxy that ends TLS on loopback. It sends no X-Forwarded header, so the site cannot lean on one.
import { readFileSync } from "node:fs";
import { request as forward } from "node:http";
import { createServer } from "node:https";

const { PORT, UPSTREAM, KEY, CERTIFICATE } = process.env;

createServer({ key: readFileSync(KEY), cert: readFileSync(CERTIFICATE) }, (request, response) => {
  const headers = { ...request.headers, host: `127.0.0.1:${UPSTREAM}` };
  const options = { host: "127.0.0.1", port: UPSTREAM, path: request.url, method: request.method, headers };
  const onward = forward(options, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
  request.pipe(onward.on("error", () => response.writeHead(502).end()));
}).listen(PORT, "127.0.0.1");
