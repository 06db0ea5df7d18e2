/** Following a command's output. */
import { ApiError, request } from "../../lib/api.js";
import { pause, whenVisible, whileVisible } from "../../lib/live.js";

/**
 * @typedef {object} Reader
 * @property {() => void} begin the last 1 MiB comes now, perhaps again: forget what came before
 * @property {(text: string) => unknown} write
 */

/** The JSON Lines of a body, as many at a time as have come. @param {Response} response */
async function* linesOf(response) {
  const body = /** @type {ReadableStream} */ (response.body);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    yield lines.map((line) => JSON.parse(line));
  }
}

/** Gives the command's record if it has ended. @param {Response} response @param {Reader} reader */
async function readOutput(response, reader) {
  const decoders = Object.entries({ stdout: new TextDecoder(), stderr: new TextDecoder() });
  let record;
  reader.begin();
  for await (const lines of linesOf(response)) {
    let text = "";
    for (const line of lines) {
      record = line.command ?? record;
      for (const [stream, decoder] of decoders) {
        const bytes = Uint8Array.from(atob(line[stream] ?? ""), (byte) => byte.charCodeAt(0));
        text += decoder.decode(bytes, { stream: true });
      }
    }
    if (text) reader.write(text);
  }
  return record?.state === "ended" ? record : undefined;
}

/**
 * Rides out lost connections and hidden tabs. Gives the record of the command once it has ended, or
 * nothing if the signal fires first, and throws what the API refuses for good.
 * @param {string} route the command's @param {Reader} reader @param {AbortSignal} signal
 */
export async function followOutput(route, reader, signal) {
  const query = { follow: true, from: "tail" };
  while (!signal.aborted) {
    try {
      const options = { query, signal: whileVisible(signal) };
      const record = await readOutput(await request("GET", `${route}/output`, options), reader);
      if (record) return record;
    } catch (error) {
      if (error instanceof ApiError && error.status >= 400 && error.status < 500) throw error;
    }
    await (document.hidden ? whenVisible(signal) : pause(signal, 1000));
  }
}

/** How a command ended: "exit 3". @param {any} record */
export function ending({ reason, exit_code, signal }) {
  if (reason === "exit") return `exit ${exit_code}`;
  return reason === "signal" ? `signal ${signal}` : reason.replaceAll("_", " ");
}
