// When a gene is chosen far down the page, the views come to the foot of the window, and the reader keeps their place.

import { byId } from "report/dom";

const home = byId("views-home");
const views = byId("views");
let isHome = false;

export function dock(source) {
  if (isHome || views.classList.contains("docked")) return;
  home.style.height = `${home.offsetHeight}px`;
  views.classList.add("docked");
  source.scrollIntoView({ block: "nearest" });
}

function undock() {
  views.classList.remove("docked");
  home.style.height = "";
}

export function startDock() {
  const middleOfWindow = { rootMargin: "-35% 0px" };
  new IntersectionObserver((entries) => {
    isHome = entries.at(-1).isIntersecting;
    if (isHome) undock();
  }, middleOfWindow).observe(home);
  byId("undock").addEventListener("click", undock);
  addEventListener("keydown", ({ key }) => key === "Escape" && undock());
  addEventListener("beforeprint", undock);
}
