// When a gene is chosen far down the page, the views come to the foot of the window, and the reader keeps their place.

import { byId } from "report/dom";

const home = byId("views-home");
const views = byId("views");

function isHomeInView() {
  const { top, bottom, height } = home.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0) > 0.75 * Math.min(height, innerHeight);
}

export function dock(source) {
  if (isHomeInView() || views.classList.contains("docked")) return;
  home.style.height = `${home.offsetHeight}px`;
  views.classList.add("docked");
  source.scrollIntoView({ block: "nearest" });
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
