// Selects requests in the inbox, to be decided together. The selection is kept here and not in
// the checkboxes, which a live update may replace: only the person changes it.
(() => {
  const form = document.querySelector("#requests ~ #selection");
  if (!form) return;
  const selected = new Set();
  const boxes = () => [...document.querySelectorAll("[data-group]")];
  const group = (key) => boxes().filter((box) => box.dataset.group === key && (box.checked || !box.closest(".gone")));

  function show() {
    for (const box of boxes()) box.checked = selected.has(box.value);
    for (const all of document.querySelectorAll("[data-all]")) {
      const members = group(all.dataset.all);
      const ticked = members.filter((box) => box.checked).length;
      all.checked = ticked > 0 && ticked === members.length;
      all.indeterminate = ticked > 0 && !all.checked;
    }
    form.classList.toggle("active", selected.size > 0);
    const status = form.querySelector("[role=status]");
    const count = `${selected.size} selected`;
    if (status.textContent !== count) status.textContent = count;
  }

  // Selects all of some boxes, or none if they all were.
  function toggle(some) {
    const all = some.every((box) => selected.has(box.value));
    for (const box of some) selected[all ? "delete" : "add"](box.value);
    show();
  }

  document.addEventListener("change", ({ target }) => {
    if (target.dataset.group) toggle([target]);
    if (target.dataset.all) toggle(group(target.dataset.all));
  });

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input:not([type=checkbox]), textarea, select")) return;
    const box = event.target.closest("li")?.querySelector("[data-group]");
    if (event.key === "x" && box) toggle([box]);
    if (event.key === "X" && box) toggle(group(box.dataset.group));
    if (event.key === "r" && selected.size > 0) form.requestSubmit();
    if (event.key === "Escape") form.reset();
  });

  form.addEventListener("reset", () => {
    selected.clear();
    show();
  });
  form.addEventListener("formdata", ({ formData }) => {
    formData.delete("id");
    for (const id of selected) formData.append("id", id);
  });
  document.addEventListener("refreshed", show);
  // Going back brings the ticks back.
  addEventListener("pageshow", () => {
    for (const box of boxes()) if (box.checked) selected.add(box.value);
    show();
  });
})();
