// Painting dots straight into a canvas's pixels. That is several times faster than its drawing calls, and needs no
// WebGL, which remote desktops often lack.

import { channels } from "report/paint";

// `place` gives a point's position in CSS pixels or null, and `sharpness` is the canvas's pixels for each of those.
export function paintDots(canvas, { paint, opacity = 0.85 }, place, radius, sharpness) {
  const { width, height } = canvas;
  const image = new ImageData(width, height);
  const pixels = image.data.fill(255);
  const colours = paint.colours.map(channels);
  const { offsets, covers } = disc(radius * sharpness, width, opacity);
  for (const point of paint.order) {
    const at = place(point);
    if (!at) continue;
    const centre = 4 * (Math.round(at[1] * sharpness) * width + Math.round(at[0] * sharpness));
    const [red, green, blue] = colours[paint.codes[point]];
    for (let i = 0; i < offsets.length; i++) {
      const pixel = centre + offsets[i];
      pixels[pixel] += covers[i] * (red - pixels[pixel]);
      pixels[pixel + 1] += covers[i] * (green - pixels[pixel + 1]);
      pixels[pixel + 2] += covers[i] * (blue - pixels[pixel + 2]);
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// The pixels of one dot, from its centre, and how much of each it covers.
function disc(radius, rowLength, opacity) {
  const [offsets, covers] = [[], []];
  const reach = Math.ceil(radius);
  for (let down = -reach; down <= reach; down++) {
    for (let across = -reach; across <= reach; across++) {
      const cover = Math.min(radius + 0.5 - Math.hypot(down, across), 1);
      if (cover <= 0) continue;
      offsets.push(4 * (down * rowLength + across));
      covers.push(cover * opacity);
    }
  }
  return { offsets, covers };
}
