// Written by `tidegate gateway` for one run. It sends each request for a model's reply to the gateway, with the URL
// that the host chose for it. So any provider and any way of signing in works, and no provider is guessed.
const ROUTE = @ROUTE@;
const ASKS_A_MODEL = /(\/chat\/completions|\/responses|:generateContent|:streamGenerateContent)\/?$/;

// The gateway's URL for a request, or nothing if it is not for a model or already on its way there.
function reroute(target, headers) {
  if (!URL.canParse(target)) return;
  const { protocol, host, pathname, search } = new URL(target);
  // MCP servers and chat services have a path `/messages` too.
  const isAnthropic = /\/messages\/?$/.test(pathname) && new Headers(headers).has("anthropic-version");
  if (host === new URL(ROUTE).host || !(isAnthropic || ASKS_A_MODEL.test(pathname))) return;
  return `${ROUTE}/${protocol.replace("ws", "http").slice(0, -1)}/${host}${pathname}${search}`;
}

// Where pi knows its provider to be Anthropic, it sends only what is new and has the server keep the rest. The gateway
// must see whole histories, and after this answer pi sends those.
function declineThread(options) {
  if (!new Headers(options?.headers).get("anthropic-beta")?.includes("message-threads")) return;
  if (typeof options.body !== "string" || !JSON.parse(options.body).thread) return;
  const message = "tidegate's gateway takes no message thread";
  const error = { type: "invalid_request_error", message, details: { error_code: "thread_unsupported_request" } };
  return Promise.resolve(Response.json({ type: "error", error }, { status: 400 }));
}

export default async function () {
  // A host loads its plugins again for each project, or when told to.
  if (globalThis[Symbol.for(ROUTE)]) return {};
  globalThis[Symbol.for(ROUTE)] = true;

  globalThis.fetch = new Proxy(globalThis.fetch, {
    apply(fetch, self, [input, options]) {
      const request = typeof input?.url === "string" ? input : undefined;
      const isPost = (options?.method ?? request?.method)?.toUpperCase() === "POST";
      const url = isPost && reroute(request?.url ?? String(input), options?.headers ?? request?.headers);
      if (!url) return fetch.call(self, input, options);
      return declineThread(options) ?? fetch.call(self, request ? new Request(url, request) : url, options);
    },
  });
  // The gateway declines a WebSocket, and the host then asks by HTTP.
  globalThis.WebSocket &&= new Proxy(globalThis.WebSocket, {
    construct: (socket, [url, ...rest], kind) =>
      Reflect.construct(socket, [reroute(String(url))?.replace("http", "ws") ?? url, ...rest], kind),
  });
  return {};
}
