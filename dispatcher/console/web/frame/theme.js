/** Light or dark: as the system has it, until the reader chooses the other. */

const ITEM = "mayfly.theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(ITEM) ?? "";
}

export function switchTheme() {
  if (localStorage.getItem(ITEM)) localStorage.removeItem(ITEM);
  else
    localStorage.setItem(
      ITEM,
      matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark",
    );
  applyTheme();
}
