// Light or dark. The choice is the reader's, so the browser keeps it and the address does not.

const THEME = "panebench-theme";

function keptTheme(storage) {
  try {
    return storage(localStorage);
  } catch {
    return null; // a sandboxed frame, as CI services use for artifacts, has no storage
  }
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  keptTheme((storage) => storage.setItem(THEME, dataset.theme));
}

document.documentElement.dataset.theme = keptTheme((storage) => storage.getItem(THEME)) ?? "";
document.addEventListener("click", (event) => event.target.closest("#theme") && toggleTheme());
