"use strict";
// Every value goes into the page as textContent, so no name is ever read as markup.
const PAGE = 20;

function shown(value) {
  if (typeof value !== "number") return value ?? "";
  return value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential(1) : String(value);
}

function byColumn(column, sign) {
  // Empty values stay last in both directions.
  return (a, b) => {
    const [x, y] = [a[column], b[column]];
    if (x === null || y === null) return (x === null) - (y === null);
    return sign * ((x > y) - (x < y));
  };
}

function setUp(listing) {
  const { columns, numeric, rows } = JSON.parse(listing.querySelector("script").textContent);
  const [search, more, count] = ["input", ".more", ".count"].map((name) => listing.querySelector(name));
  const [head, body] = [listing.querySelector("thead").insertRow(), listing.querySelector("tbody")];
  let limit = PAGE;

  function matches() {
    const query = search ? search.value.trim().toLowerCase() : "";
    if (!query) return rows;
    const found = rows.filter((row) => row.some((v) => typeof v === "string" && v.toLowerCase().includes(query)));
    const exact = (row) => row[0].toLowerCase() === query;
    return found.sort((a, b) => exact(b) - exact(a));
  }

  function draw() {
    const found = matches();
    body.replaceChildren();
    for (const row of found.slice(0, limit)) {
      const line = body.insertRow();
      row.forEach((value, column) => {
        const cell = line.insertCell();
        cell.textContent = shown(value);
        cell.classList.toggle("number", numeric[column]);
      });
    }
    more.hidden = found.length <= limit;
    if (search) count.textContent = `${Math.min(limit, found.length)} of ${found.length.toLocaleString("en")} rows`;
  }

  columns.forEach((name, column) => {
    const heading = head.appendChild(document.createElement("th"));
    heading.classList.toggle("number", numeric[column]);
    heading.appendChild(document.createElement("button")).textContent = name;
    heading.addEventListener("click", () => {
      const rising = heading.getAttribute("aria-sort") !== "ascending";
      for (const other of head.children) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
      rows.sort(byColumn(column, rising ? 1 : -1));
      draw();
    });
  });
  search?.addEventListener("input", () => {
    limit = PAGE;
    draw();
  });
  more.addEventListener("click", () => {
    limit *= 4;
    draw();
  });
  draw();
}

document.querySelectorAll(".listing").forEach(setUp);
