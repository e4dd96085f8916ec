// Light or dark. The choice is the reader's, so the browser keeps it and the address does not.

const THEME = "panebench-theme";

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // a sandboxed frame, as CI services use for artifacts, has no storage
  }
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME, dataset.theme));
}

document.documentElement.dataset.theme = withStorage((storage) => storage.getItem(THEME)) ?? "";
document.addEventListener("click", (event) => event.target.closest("#theme") && toggleTheme());
