// j and k move between the rows of a list, Enter opens one, and / goes to the search field.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input:not([type=checkbox]), textarea, select")) return;
  const step = { j: 1, k: -1 }[event.key];
  const links = [...document.querySelectorAll("[data-row]")];
  const search = document.querySelector("input[type=search]");
  const here = event.target.closest("li")?.querySelector("[data-row]") ?? event.target;
  if (step && links.length > 0) {
    links[Math.max(0, links.indexOf(here) + step)]?.focus();
  } else if (event.key === "/" && search) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});
