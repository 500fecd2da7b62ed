// When a gene is chosen far down the page, the views come to the foot of the window, and the reader keeps their place.

import { byId } from "report/dom";

const home = byId("views-home");
const views = byId("views");

function isHomeInView() {
  const { top, bottom, height } = home.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0) > 0.75 * Math.min(height, innerHeight);
}

// `lead` is the view that answers the click. A phone has room for no other.
export function dock(source, lead) {
  views.dataset.lead = lead.id;
  if (!views.classList.contains("docked")) {
    if (isHomeInView()) return lead.scrollIntoView({ block: "nearest" });
    home.style.height = `${home.offsetHeight}px`;
    views.classList.add("docked");
    source.scrollIntoView({ block: "nearest" });
  }
  lead.parentElement.scrollLeft = 0;
}

function undock() {
  views.classList.remove("docked");
  home.style.height = "";
}

export function startDock() {
  addEventListener("scroll", () => isHomeInView() && undock(), { passive: true });
  byId("undock").addEventListener("click", undock);
  addEventListener("keydown", ({ key }) => key === "Escape" && undock());
  addEventListener("beforeprint", undock);
}
