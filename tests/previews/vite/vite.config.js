const pong = {
  name: "pong",
  configureServer: (server) => server.ws.on("ping", (_, client) => client.send("pong")),
};

export default { plugins: [pong] };
