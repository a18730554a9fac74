const table = document.getElementById("rule-table");
if (table) {
  const body = table.tBodies[0];
  const filter = document.getElementById("filter");
  const outcome = document.getElementById("outcome");
  const headers = [...table.tHead.rows[0].cells];

  const show = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const row of body.rows) {
      const text = (row.cells[1].textContent + " " + row.cells[2].textContent).toLowerCase();
      const otherOutcome = Boolean(outcome?.value) && outcome.value !== row.dataset.outcome;
      row.hidden = otherOutcome || !words.every((word) => text.includes(word));
      shown += !row.hidden;
    }
    document.getElementById("shown").textContent = `${shown} of ${body.rows.length}`;
  };

  const compare = (a, b) =>
    "key" in a.dataset ? a.dataset.key - b.dataset.key : a.textContent.localeCompare(b.textContent);

  headers.forEach((header, at) =>
    header.addEventListener("click", () => {
      const sign = header.ariaSort === "descending" ? 1 : -1;
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[at], b.cells[at])));
    }),
  );
  filter.addEventListener("input", show);
  outcome?.addEventListener("change", show);
  show();
}
