// Keeps a signed-in page current. /events says how many requests wait, whenever
// anything changes. Each element marked data-live is then read again, from the
// URL in that attribute or else from the page's own, and morphed in place.
//
// Other scripts take part through events. A region gets "refreshing" with its fresh copy, which a listener may rewrite,
// and then "refreshed". A "refresh" event on the document asks for an update.
(() => {
  const offline = document.getElementById("offline");
  if (!offline) return; // only the pages of a signed-in person have it
  const title = document.title.replace(/^\(\d+\) /, "");
  let stream; // the connection to /events
  let reconnectTimer;
  let currentFetch; // aborts the refresh that is under way

  // Every form on a page has the same nonce, by which the server knows a repeated post.
  // An update must keep it, since it may come between the two taps of a double tap.
  let formNonce = document.querySelector("[name=form_nonce]").value;
  function setFormNonce(page) {
    for (const field of page.querySelectorAll("[name=form_nonce]")) field.value = formNonce;
  }

  // A person who goes back to a page and sends its form again wants a new post, so the page gets a new nonce.
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    const [drawnAt] = formNonce.split("-");
    formNonce = [drawnAt, ...crypto.getRandomValues(new Uint32Array(4))].join("-");
    setFormNonce(document);
  });

  // showCount puts the number of waiting requests into the title and the badges.
  function showCount(count) {
    document.title = count > 0 ? `(${count}) ${title}` : title;
    for (const badge of document.querySelectorAll("[data-waiting]")) {
      badge.textContent = count;
      badge.hidden = count === 0;
    }
  }

  // This stays set until a refresh completes, so that a refresh which aborts a search's refresh also reorders.
  let reordering = false;

  // refresh fetches the live regions and morphs them into the page. Reorder is the reason why rows may change
  // places, if there is one: "filter", "asked" or "hidden".
  async function refresh({ reorder } = {}) {
    if (reordering !== "filter") reordering = reorder || reordering;
    const regions = [...document.querySelectorAll("[data-live]")];
    if (regions.length === 0) return;
    currentFetch?.abort();
    currentFetch = new AbortController();
    let page;
    try {
      const url = regions[0].dataset.live || location.href;
      const reply = await fetch(url, { signal: currentFetch.signal, redirect: "error" });
      if (!reply.ok) return;
      page = new DOMParser().parseFromString(await reply.text(), "text/html");
    } catch {
      return; // aborted by a newer refresh, or offline, which the stream reports
    }
    setFormNonce(page);
    for (const region of regions) {
      const fresh = page.getElementById(region.id);
      if (!fresh) continue;
      region.dispatchEvent(new CustomEvent("refreshing", { detail: { fresh, reorder: reordering } }));
      htmx.swap({ sourceElement: region, target: region, text: fresh.innerHTML, swap: "innerMorph" })
        .then(() => region.dispatchEvent(new Event("refreshed", { bubbles: true })));
    }
    reordering = false;
  }

  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  let refreshDue = false;
  let refreshing = false;

  // queueRefresh runs one refresh at a time, and pauses after each in proportion to how long it took.
  // A busy gateway sends events faster than a page can be fetched.
  async function queueRefresh() {
    refreshDue = true;
    if (refreshing) return;
    refreshing = true;
    while (refreshDue) {
      refreshDue = false;
      const began = performance.now();
      await Promise.race([refresh({ reorder: document.hidden && "hidden" }).catch(reportError), pause(10000)]);
      await pause(Math.min(500, 10 * (performance.now() - began)));
    }
    refreshing = false;
  }

  // disconnect closes the stream, and connects again after retryAfter milliseconds if that is given.
  function disconnect(retryAfter) {
    stream?.close();
    clearTimeout(reconnectTimer);
    if (retryAfter) reconnectTimer = setTimeout(connect, retryAfter);
  }

  // connect opens the stream. A browser allows only six connections to a host, so a hidden tab closes its stream after
  // one event and connects again later.
  function connect() {
    disconnect();
    const { state, known = state } = document.getElementById("pauses").dataset;
    stream = new EventSource(known ? `/events?pauses=${known}` : "/events");
    stream.addEventListener("pauses", () => document.dispatchEvent(new Event("pauses")));
    stream.onmessage = ({ data }) => {
      offline.hidden = true;
      showCount(Number(data));
      queueRefresh();
      if (document.hidden) disconnect(15000);
    };
    stream.onerror = () => {
      offline.hidden = false;
      disconnect(3000);
    };
  }

  document.addEventListener("visibilitychange", connect);
  addEventListener("pageshow", connect);
  addEventListener("pagehide", () => disconnect());
  addEventListener("beforeunload", () => disconnect(3000));

  document.addEventListener("refresh", ({ detail }) => refresh(detail));

  // A filter applies as it is typed, and stays in the URL. Enter therefore has nothing to send.
  const filters = document.querySelector("form[data-filter]");
  filters?.addEventListener("submit", (event) => event.preventDefault());
  filters?.addEventListener("input", () => {
    const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
    refresh({ reorder: "filter" });
  });

  // On the pages of requests, links that are marked data-inbox lead back to the tab and the filters that the person last had.
  if (location.pathname === "/") {
    addEventListener("pagehide", () => sessionStorage.setItem("inbox", location.search));
  }
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("a[data-inbox]");
    if (link && location.pathname.startsWith("/requests/")) link.search = sessionStorage.getItem("inbox") ?? "";
  });
})();
