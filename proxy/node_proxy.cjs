// Preloaded by `--https -- COMMAND`. Older Node ignores HTTPS_PROXY, so there every TLS
// connection, from fetch or from the https module, is sent through the proxy here.
"use strict";

if (process.env.HTTPS_PROXY && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  const http = require("node:http");
  const { Duplex } = require("node:stream");
  const tls = require("node:tls");
  const proxy = new URL(process.env.HTTPS_PROXY);
  const connect = tls.connect;

  const tunnel = (host, port) => {
    let socket;
    let referenced = true;
    const stream = new Duplex({
      construct(ready) {
        const path = `${host.includes(":") ? `[${host}]` : host}:${port}`;
        const request = http.request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path, agent: false });
        request.on("error", ready).on("connect", (response, connected) => {
          socket = connected;
          if (response.statusCode !== 200) {
            return ready(new Error(`ssetape answered CONNECT ${path} with ${response.statusCode}`));
          }
          if (!referenced) socket.unref();
          socket.setNoDelay().on("data", (data) => stream.push(data) || socket.pause());
          socket.on("end", () => stream.push(null)).on("error", (error) => stream.destroy(error));
          ready();
        });
        request.end();
      },
      read: () => socket.resume(),
      write: (data, _, done) => socket.write(data, done),
      final: (done) => socket.end(done),
      destroy: (error, done) => (socket?.destroy(), done(error)),
    });
    // An idle connection must not keep the program alive.
    const reference = (on) => ((referenced = on) ? socket?.ref() : socket?.unref());
    return { stream, reference };
  };

  tls.connect = function (options, ...rest) {
    if (typeof options !== "object" || options.socket || options.path?.startsWith?.("/") && !options.port) {
      return connect.call(this, options, ...rest);
    }
    const host = options.host ?? options.hostname ?? "localhost";
    const { stream, reference } = tunnel(host, options.port ?? 443);
    const secure = connect.call(this, { ...options, host, socket: stream }, ...rest);
    secure.ref = () => (reference(true), secure);
    secure.unref = () => (reference(false), secure);
    return secure;
  };
}
