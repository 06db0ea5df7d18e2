/**
 * The terminal's screen and keys. This page has an origin of its own, with no key, storage or
 * network, and speaks only to the port that sandbox/terminal.js gives it. Modules would need CORS
 * here, so these are plain scripts.
 */
/* global makeTerminal */

const OPTIONS = {
  fontFamily: 'ui-monospace, "JetBrains Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
  fontSize: 13,
  scrollback: 5000,
  theme: {
    background: "#101417",
    foreground: "#dde3e6",
    cursor: "#4fd1c5",
    black: "#22282d",
    red: "#f47070",
    green: "#56cf87",
    yellow: "#e9b650",
    blue: "#6aa5f8",
    magenta: "#c792ea",
    cyan: "#4fd1c5",
    white: "#c5ced3",
    brightBlack: "#76838b",
    brightRed: "#ff9494",
    brightGreen: "#80e3a8",
    brightYellow: "#f5d07c",
    brightBlue: "#94c0ff",
    brightMagenta: "#ddb3f7",
    brightCyan: "#85e6dc",
    brightWhite: "#ffffff",
  },
};
const SCROLLBAR_PX = 12;

/** @type {MessagePort} */
let port;

/** Old output may hold questions, and the answers would be typed at whatever runs now. */
let isMuted = false;

const { terminal, write } = makeTerminal(OPTIONS, (input) => {
  if (!isMuted) port.postMessage({ input });
});

function fit() {
  const { offsetWidth, offsetHeight } = terminal.element.querySelector(".xterm-screen");
  const { clientWidth, clientHeight } = document.body;
  const cols = Math.floor(((clientWidth - SCROLLBAR_PX) * terminal.cols) / offsetWidth);
  const rows = Math.floor((clientHeight * terminal.rows) / offsetHeight);
  terminal.resize(Math.max(cols, 10), Math.max(rows, 2));
  port.postMessage({ size: { cols: terminal.cols, rows: terminal.rows } });
}

/** Whether the key is for the program. @param {KeyboardEvent} event */
function passKey(event) {
  if (event.type !== "keydown" || !event.ctrlKey || event.altKey) return true;
  const key = `${event.shiftKey ? "Shift+" : ""}${event.key.toLowerCase()}`;
  if (key === "Shift+v") return false; // The browser pastes.
  if (key === "Shift+c") document.execCommand("copy");
  else if (event.key === ",") port.postMessage({ isLeaving: true });
  else return true;
  event.preventDefault();
  return false;
}

/** @param {MessageEvent} message */
async function obey({ data }) {
  if (data.isFocused) terminal.focus();
  if ("isReplay" in data) {
    isMuted = data.isReplay;
    write("\x1bc"); // A reset, in its turn behind what is still being drawn.
  }
  if ("output" in data) {
    await write(data.output);
    port.postMessage({ isDrawn: true });
  }
}

for (const name of ["keydown", "paste", "beforeinput", "mousedown", "wheel"]) {
  addEventListener(name, () => (isMuted = false), { capture: true });
}

addEventListener("message", ({ source, ports }) => {
  if (source !== parent || port) return;
  [port] = ports;
  port.onmessage = obey;
  terminal.attachCustomKeyEventHandler(passKey);
  // It measures its letters as it opens, which takes a frame that has been laid out.
  new ResizeObserver(() => {
    if (document.body.clientWidth === 0) return;
    if (!terminal.element) terminal.open(document.body);
    fit();
  }).observe(document.body);
});
