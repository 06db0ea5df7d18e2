/* global document, window */
import { greeting } from "./greeting.js";

// A reload of the whole page would empty this.
window.greetings = [];

function show(text) {
  window.greetings.push(text);
  document.querySelector("h1").textContent = text;
}

show(greeting);
import.meta.hot.accept("./greeting.js", (changed) => show(changed.greeting));

// The dev server sends this back over its WebSocket.
import.meta.hot.on("pong", () => (window.isConnected = true));
import.meta.hot.send("ping");
