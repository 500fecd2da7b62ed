// Saying that a table has more columns than fit. Many systems draw no scroll bar until something scrolls.

export function watchOverflow(holder) {
  const frame = holder.querySelector(".dt-layout-table > .dt-layout-cell");
  const isCut = () => frame.scrollWidth > frame.clientWidth + 1;
  const mark = () => {
    holder.classList.toggle("cut", isCut());
    holder.classList.toggle("more-right", frame.scrollLeft + frame.clientWidth < frame.scrollWidth - 1);
  };
  const fit = () => {
    holder.classList.remove("tight");
    holder.classList.toggle("tight", isCut()); // each interval goes under its estimate
    mark();
  };
  frame.addEventListener("scroll", mark, { passive: true });
  addEventListener("resize", fit);
  fit();
  return fit;
}
