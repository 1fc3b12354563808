// Shows each <button data-copy="id" hidden>, where the browser lets a page copy, and has it copy that element's text.
for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const copied = navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.querySelector("span").textContent = await copied.then(() => "Copied", () => "Select it and copy");
  });
}
