/** What a project with no jobs shows. */
import { h } from "./dom.js";
import { code, empty } from "./parts.js";

export function welcome() {
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  return empty(
    "terminal",
    "Run your first job",
    h(
      "p",
      null,
      "A job is a command, which gets a sandbox of its own. Send one, and it appears here.",
    ),
    code(
      `export MAYFLY_URL=${url} MAYFLY_API_KEY=your-key\nmayfly run -- python3 -c 'print(6 * 7)'`,
    ),
    h("p", null, "Or over HTTP:"),
    code(
      `curl -H "Authorization: Bearer $MAYFLY_API_KEY" \\\n  "$MAYFLY_URL/v1/jobs?wait=30s" -d '{"command": "echo hello"}'`,
    ),
  );
}
