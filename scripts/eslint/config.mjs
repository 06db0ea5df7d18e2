import js from "@eslint/js";
import globals from "globals";

const CONSOLE = ["dispatcher/console/web/**/*.js"];

export default [
  js.configs.recommended,
  { ignores: CONSOLE, languageOptions: { globals: globals.nodeBuiltin } },
  { files: CONSOLE, languageOptions: { globals: globals.browser } },
];
