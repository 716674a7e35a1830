// A cell sorts by its data-key, which is a number, or else by its text. Unknowns go last.
for (const button of document.querySelectorAll("table.sortable th button")) {
  const header = button.closest("th");
  const body = header.closest("table").tBodies[0];
  const isNumber = header.classList.contains("n");
  const ranked = [...body.rows];
  button.addEventListener("click", () => {
    const now = header.getAttribute("aria-sort");
    const descending = now ? now === "ascending" : isNumber;
    for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const sign = descending ? -1 : 1;
    const order = (one, other) => {
      const [a, b] = [one, other].map((row) => row.cells[header.cellIndex]);
      if (!isNumber) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      const [x, y] = [a.dataset.key, b.dataset.key];
      return x && y ? sign * (x - y) : !x - !y;
    };
    body.append(...[...ranked].sort(order));
  });
}
