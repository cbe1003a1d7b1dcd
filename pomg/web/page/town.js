// A town's map on a sheet, for both the run and the editor. Cells count from 1.

import { INK, PALETTE } from "./colors.js";
import { caption, disc } from "./sheet.js";

export const boundsOf = (map) => [
  0.5,
  0.5,
  [...map.ground[0]].length + 0.5,
  map.ground.length + 0.5,
];

export const isWall = (map, x, y) => map.legend[[...map.ground[y - 1]][x - 1]].kind === "wall";

export function drawGround(sheet, pen, map, gap = 0) {
  map.ground.forEach((row, y) => {
    [...row].forEach((mark, x) => {
      pen.fillStyle = map.legend[mark].color;
      sheet.cell(pen, x + 1, y + 1, gap);
    });
  });
}

export function drawAreas(sheet, pen, map, outlined) {
  pen.font = "italic 12px system-ui, sans-serif";
  map.areas.forEach(({ name, boxes }, at) => {
    for (const [left, top, right, bottom] of outlined ? boxes : []) {
      const [x, y] = [sheet.x(left - 0.5) + 2, sheet.y(top - 0.5) + 2];
      Object.assign(pen, { strokeStyle: PALETTE[at % 6], lineWidth: 2 });
      pen.strokeRect(x, y, sheet.x(right + 0.5) - x - 3, sheet.y(bottom + 0.5) - y - 3);
    }
    if (!boxes.length || sheet.unit <= 6) return;
    const [left, top, , bottom] = boxes[0];
    const line = top < bottom && isWall(map, left, top) ? top + 1 : top;
    caption(pen, name, sheet.x(left - 0.5) + 6, sheet.y(line - 0.5) + 15, "left", INK);
  });
}

/** Furniture is a square and an item a diamond, each with its symbol's letter. */
export function drawThing(sheet, pen, mark, symbol, x, y) {
  const isItem = symbol.kind === "item";
  const half = sheet.unit * (isItem ? 0.27 : 0.36);
  pen.save();
  pen.translate(sheet.x(x), sheet.y(y));
  pen.rotate(isItem ? Math.PI / 4 : 0);
  pen.beginPath();
  pen.roundRect(-half, -half, 2 * half, 2 * half, half / 3);
  Object.assign(pen, { fillStyle: symbol.color }).fill();
  pen.rotate(isItem ? -Math.PI / 4 : 0);
  Object.assign(pen, {
    fillStyle: isItem ? INK : "white",
    textAlign: "center",
    textBaseline: "middle",
  });
  pen.font = `${Math.round(sheet.unit * 0.45)}px system-ui, sans-serif`;
  if (sheet.unit > 15) pen.fillText(mark, 0, 0);
  pen.restore();
}

export function drawPerson(sheet, pen, x, y, color) {
  pen.beginPath();
  disc(pen, sheet.x(x), sheet.y(y), Math.max(sheet.unit * 0.38, 2.5));
  Object.assign(pen, { fillStyle: color, strokeStyle: "white", lineWidth: 1.5 });
  pen.fill();
  pen.stroke();
}

/** Names above people, or below or higher up where that place is taken. */
export function drawNames(sheet, pen, people) {
  const taken = [];
  pen.font = "600 12px system-ui, sans-serif";
  for (const [name, x, y] of people.length <= 40 ? people : []) {
    const [middle, half] = [sheet.x(x), pen.measureText(name).width / 2 + 2];
    const above = sheet.y(y) - sheet.unit * 0.45 - 4;
    const isFree = (line) =>
      taken.every(
        (t) => Math.abs(t.line - line) >= 12 || Math.abs(t.middle - middle) > t.half + half,
      );
    const line = [above, sheet.y(y) + sheet.unit * 0.45 + 14, above - 13, above - 26].find(isFree);
    if (line === undefined) continue;
    taken.push({ line, middle, half });
    caption(pen, name, middle, line, "center", INK);
  }
}
