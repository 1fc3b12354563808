// Applies a list's search and filters as they are typed. The server draws the list, and the URL keeps the search.
(() => {
  let timer;
  let currentFetch; // aborts the search that is under way

  // urlOf returns the page's URL with a form's search. A hidden field belongs to another list, which may have been
  // searched since the form was drawn, so the URL's value is kept for it.
  function urlOf(form) {
    const url = new URL(form.action);
    url.search = location.search;
    for (const name of [...url.searchParams.keys()]) {
      if (/^(done|revoked|tested)$|^(find|found|turn):/.test(name)) url.searchParams.delete(name);
    }
    url.searchParams.delete(form.dataset.search);
    for (const [name, value] of new FormData(form)) {
      if (form.elements[name].type === "hidden") continue;
      if (value.trim()) url.searchParams.set(name, value);
      else url.searchParams.delete(name);
    }
    return url;
  }

  // search morphs the results for a URL into the page.
  async function search(url, { signal }) {
    const status = document.querySelector("[data-results][role=status]");
    let page;
    try {
      const reply = await fetch(url, { signal, redirect: "manual" });
      if (!reply.ok) return location.assign(url); // which shows the error, or asks to sign in
      page = new DOMParser().parseFromString(await reply.text(), "text/html");
    } catch {
      if (!signal.aborted) status.textContent = "The search got no answer. Press Enter to try again.";
      return;
    }
    for (const region of document.querySelectorAll("[data-results]")) {
      const fresh = page.getElementById(region.id);
      if (!fresh) continue;
      if (fresh.dataset.live) region.dataset.live = fresh.dataset.live; // so that live.js keeps to this search
      await htmx.swap({ sourceElement: region, target: region, text: fresh.innerHTML, swap: "innerMorph" });
    }
    if (!signal.aborted) document.querySelector("[data-search][aria-busy]")?.removeAttribute("aria-busy");
  }

  // schedule cancels any search that is waiting or under way, and starts a new one after delay milliseconds.
  function schedule(form, delay) {
    const url = urlOf(form);
    currentFetch?.abort();
    currentFetch = new AbortController();
    form.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(() => {
      history.replaceState(null, "", url);
      search(url, currentFetch);
    }, delay);
  }

  for (const form of document.querySelectorAll("form[data-search]")) {
    form.addEventListener("input", ({ target }) => schedule(form, target.type === "search" ? 150 : 0));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      schedule(form, 0);
    });
    // The down arrow leads from the search field to the first row.
    form.querySelector("[type=search]").addEventListener("keydown", (event) => {
      if (event.key !== "ArrowDown") return;
      event.preventDefault();
      form.parentElement.nextElementSibling.querySelector("a[href], button")?.focus();
    });
  }
})();
