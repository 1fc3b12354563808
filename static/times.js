// Keeps relative times current, and gives each the exact local time on hover. Offers the browser's time zone to
// the log's pages.
// The wording matches span in views/time.templ. The server's clock counts, not the device's.
(() => {
  // skew is how far the server's clock is ahead of this device's.
  const skew = Date.parse(document.body.dataset.now) - Date.now() || 0;
  const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });

  // span rounds a duration to one unit.
  function span(ms) {
    const minutes = Math.round(ms / 60000);
    if (ms < 60000) return "under a minute";
    if (minutes < 60) return `${minutes} min`;
    if (minutes < 48 * 60) return `${Math.round(minutes / 60)} h`;
    return `${Math.round(minutes / 1440)} days`;
  }

  // words describes a moment that is ahead milliseconds from now. Kind is "left" for a deadline.
  function words(kind, ahead) {
    if (kind === "left") return ahead > 0 ? `${span(ahead)} left` : "time is up";
    if (ahead >= 60000) return `in ${span(ahead)}`;
    return ahead > -60000 ? "just now" : `${span(-ahead)} ago`;
  }

  function update() {
    for (const element of document.querySelectorAll("time[datetime]")) {
      const moment = Date.parse(element.dateTime);
      element.title = exact.format(moment);
      if (element.dataset.relative) element.textContent = words(element.dataset.relative, moment - Date.now() - skew);
    }
  }

  // offerZone adds the browser's time zone to a page of the log that is in another, and suggests all that it knows.
  function offerZone(zone) {
    const link = document.querySelector("[data-own-zone]");
    if (!link) return;
    const url = new URL(link.href);
    url.searchParams.set("tz", zone);
    link.href = url;
    link.textContent = `Use ${zone}`;
    link.hidden = link.parentElement.dataset.zone === zone;
    const names = new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
    document.getElementById("zones").replaceChildren(...[...names].map((name) => new Option("", name)));
  }

  // web/zone_cookie.go reads the cookie.
  const { timeZone } = exact.resolvedOptions();
  if (timeZone) {
    document.cookie = `countersign-zone=${timeZone}; path=/; SameSite=Lax; max-age=2592000`;
    offerZone(timeZone);
  }

  update();
  setInterval(update, 20000);
  document.addEventListener("htmx:after:settle", update);
})();
