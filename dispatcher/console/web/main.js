/** Signs in, and then puts up the frame. */
import { startRouter } from "./frame/router.js";
import { showShell } from "./frame/shell.js";
import { listenForShortcuts } from "./frame/shortcuts.js";
import { signIn, signOut } from "./frame/sign-in.js";
import { applyTheme } from "./frame/theme.js";

applyTheme();
await signIn();
addEventListener("keyrefused", () => signOut("The key no longer works. It may have been revoked."));
startRouter(showShell());
listenForShortcuts();
