// The condition of a screen that the reader has picked. A colouring and some curves show it against the control.

import { byId } from "report/dom";
import { change, page, state, watch, weigh } from "report/state";

const { screen } = page;
const column = { label: screen?.label, group: "Screen", colours: screen?.colours, rest: "other conditions" };

// Before any view is drawn, so that this is the first to follow a change.
export function startScreen() {
  if (!screen) return;
  const menu = byId("condition");
  if (screen.values) page.cells.columns.push(column);
  const follow = () => {
    menu.selectedIndex = screen.names.indexOf(state.condition);
    if (screen.values) regroup(menu.selectedIndex + 1);
  };
  follow();
  watch(["condition"], follow);
  menu.addEventListener("change", () => change(picking(screen.names[menu.selectedIndex])));
}

// The changes to the state that show a condition's cells.
export function picking(condition) {
  const split = state.split.isPicked ? state.split : (page.splits.find(({ isPicked }) => isPicked) ?? state.split);
  return screen.values ? { condition, column, split, byGene: false, level: null } : { condition };
}

function regroup(code) {
  const values = screen.values.map((own) => (own === code ? 1 : own === 0 ? 0 : -1));
  const groups = { levels: [screen.control, state.condition], colours: screen.colours, values };
  Object.assign(column, groups);
  for (const split of page.splits.filter(({ isPicked }) => isPicked)) weigh(Object.assign(split, groups));
}
