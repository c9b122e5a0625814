// The conformance suite cannot send a token. This proxy adds one, and changes nothing else.
import http from "node:http";

const gateway = new URL(process.argv[2]);
const proxy = http.createServer((request, response) => {
  const headers = [...request.rawHeaders, "Authorization", `Bearer ${process.env.TOWER_HARNESS_TOKEN}`];
  const forwarded = http.request(gateway, { method: request.method, headers, agent: false }, (answer) => {
    response.writeHead(answer.statusCode, answer.rawHeaders).flushHeaders();
    answer.pipe(response);
  });
  forwarded.on("error", () => response.destroy());
  response.on("close", () => forwarded.destroy());
  request.pipe(forwarded);
});
proxy.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${proxy.address().port}/mcp`));
