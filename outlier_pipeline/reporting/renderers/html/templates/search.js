"use strict";
const search = document.getElementById("search");
if (search) {
  const moreButton = document.getElementById("more");
  const matchCount = document.getElementById("match-count");
  const totalLabel = matchCount.textContent;
  const entries = Array.from(document.querySelectorAll("#entries tbody tr"), (row) => ({
    row,
    text: Array.from(row.cells, (cell) => cell.textContent).join("\n").toLowerCase(),
  }));
  const pageSize = 25;
  let limit = pageSize;

  const filterEntries = () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    let matches = 0;
    for (const { row, text } of entries) {
      row.hidden = !words.every((word) => text.includes(word)) || ++matches > limit;
    }
    matchCount.textContent = words.length ? `${matches.toLocaleString("en")} of ${totalLabel}` : totalLabel;
    moreButton.hidden = matches <= limit;
  };

  search.addEventListener("input", () => {
    limit = pageSize;
    filterEntries();
  });
  moreButton.addEventListener("click", () => {
    limit *= 4;
    filterEntries();
  });
  search.hidden = false;
  filterEntries();
}
