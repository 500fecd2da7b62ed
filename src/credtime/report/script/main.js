// Start the explorer, then fill in the rest of the page piece by piece, so that it answers meanwhile.

import { startAddress } from "report/address";
import { startCellViews } from "report/cell_views";
import { startControls } from "report/controls";
import { startDock } from "report/dock";
import { byId } from "report/dom";
import { startFigure } from "report/figures";
import { startGeneView } from "report/gene_view";
import { startPointer } from "report/pointer";
import { startScreen } from "report/screen";
import { startSearch } from "report/search";

startScreen();
const cellViews = await startCellViews();
startPointer(byId("course") ? [...cellViews, await startGeneView()] : cellViews);
startControls();
startSearch();
startDock();
await startAddress();
byId("copy").addEventListener("click", async () => {
  getSelection().selectAllChildren(byId("paragraph"));
  // A page that is served without HTTPS has no clipboard.
  await (navigator.clipboard?.writeText(getSelection().toString()) ?? document.execCommand("copy"));
  byId("copy").textContent = "Copied";
});
// Paper cannot be clicked open.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
document.body.dataset.ready = "explorer";

const { startTable } = await import("report/tables"); // only now, since its library takes a while to start
for (const holder of document.querySelectorAll(".listing[data-pack]")) await startTable(holder);
for (const figure of document.querySelectorAll("figure[data-pack]")) await startFigure(figure);
document.body.dataset.ready = "all";
