/** The distribution's xterm.js, with versions 3.8 and 5 made alike. */
/* global XTERM_MODULES */

/** Both loop as often as a sequence tells them to, which could freeze the page. */
const COUNT_MAX = 9999;

/** @type {Map<string, {exports: any}>} */
const loadedModules = new Map();

/** CommonJS's require(). @param {string} name @returns {any} */
function requireModule(name) {
  let module = loadedModules.get(name);
  if (!module) {
    loadedModules.set(name, (module = { exports: {} }));
    const near = (/** @type {string} */ other) =>
      requireModule(new URL(other, `file://${name}`).pathname);
    // @ts-expect-error: xterm.sh defines it
    XTERM_MODULES[name](module, module.exports, near);
  }
  return module.exports;
}

/** Both have the widths of Unicode 6, and programs count two cells for an emoji. */
function withWideEmoji(/** @type {(code: number) => number} */ widthOf) {
  const wide = /(?!\p{Regional_Indicator})\p{Emoji_Presentation}/u;
  // For a repeated character, version 5 passes a number with flags in its high bits.
  return (/** @type {number} */ code) =>
    code > 0x2000 && code <= 0x10ffff && wide.test(String.fromCodePoint(code)) ? 2 : widthOf(code);
}

/** @typedef {(numbers: number[], prefix: string) => void} SequenceHandler */

/** Mends what today's vim and ncurses trip over in 3.8. */
function mendOutput() {
  const widths = requireModule("/lib/CharWidth");
  widths.wcwidth = withWideEmoji(widths.wcwidth);

  // It takes the private forms of m, r, s and u for the plain ones.
  const parser = requireModule("/lib/EscapeSequenceParser").EscapeSequenceParser.prototype;
  const setHandler = parser.setCsiHandler;
  parser.setCsiHandler = function (/** @type {string} */ end, /** @type {SequenceHandler} */ run) {
    /** @type {SequenceHandler} */
    const careful = (numbers, prefix) => {
      const bounded = numbers.map((number) => Math.min(number, COUNT_MAX));
      if (!prefix || !"mrsu".includes(end)) run(bounded, prefix);
    };
    setHandler.call(this, end, careful);
  };

  // Its "repeat the last character" leaves the cursor behind.
  const handler = requireModule("/lib/InputHandler").InputHandler.prototype;
  handler.repeatPrecedingCharacter = function (/** @type {number[]} */ [times]) {
    const { lines, x, y, ybase } = this._terminal.buffer;
    const text = (lines.get(ybase + y).get(x - 1)?.[1] ?? "").slice(0, 2).repeat(times || 1);
    this.print(text, 0, text.length);
  };
}

/** Browsers have since moved a canvas's text up, which cuts off the tops of 3.8's letters. */
function mendDrawing(/** @type {number} */ fontSize) {
  const layer = requireModule("/lib/renderer/BaseRenderLayer").BaseRenderLayer.prototype;
  const { resize } = layer;
  layer.resize = function (/** @type {any} */ terminal, /** @type {any} */ sizes) {
    const scaledCharTop = Math.round((sizes.scaledCellHeight - fontSize * devicePixelRatio) / 2);
    resize.call(this, terminal, { ...sizes, scaledCharTop });
  };
}

/** 3.8 misses text that comes with no key, as from an emoji picker. */
function mendInput(/** @type {(text: string) => void} */ onInput) {
  addEventListener("keypress", (event) => event.preventDefault());
  addEventListener("beforeinput", (event) => {
    if (event.inputType !== "insertText" || !event.data) return;
    event.preventDefault();
    onInput(event.data);
  });
}

/**
 * `write` resolves once the text has been taken in.
 * @param {{fontSize: number}} options @param {(text: string) => void} onInput
 * @returns {{terminal: any, write: (text: string) => Promise<unknown>}}
 */
// eslint-disable-next-line no-unused-vars -- frame.js calls it
function makeTerminal(options, onInput) {
  const library = requireModule("/lib/xterm");
  if (library.Terminal) {
    const terminal = new library.Terminal(options);
    const { unicodeService } = terminal._core;
    unicodeService.wcwidth = withWideEmoji(unicodeService.wcwidth.bind(unicodeService));
    const isDropped = (/** @type {number[]} */ [count]) => count > COUNT_MAX;
    for (const final of "ILMSTZb") terminal.parser.registerCsiHandler({ final }, isDropped);
    terminal.onData(onInput);
    return { terminal, write: (text) => new Promise((done) => terminal.write(text, done)) };
  }
  mendOutput();
  mendDrawing(options.fontSize);
  mendInput(onInput);
  const terminal = new library({ ...options, experimentalCharAtlas: "none" });
  terminal.on("data", onInput);
  // It parses from a timer, which is ahead of this one.
  const write = (/** @type {string} */ text) =>
    new Promise((done) => {
      terminal.write(text);
      setTimeout(done);
    });
  return { terminal, write };
}
