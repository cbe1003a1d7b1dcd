// The map editor: paint ground, walls and things, mark out areas, and place people.

import { INK, PALETTE } from "./colors.js";
import {
  $,
  button,
  details,
  field,
  fill,
  form,
  h,
  hint,
  numberBox,
  optionsOf,
  select,
  swatch,
  textBox,
} from "./dom.js";
import { Draft, KINDS, isThing } from "./draft.js";
import { active, call, send, update } from "./link.js";
import { ARROWS, Sheet } from "./sheet.js";
import { boundsOf, drawAreas, drawGround, drawNames, drawPerson, drawThing } from "./town.js";
import { startRun } from "./watch.js";

const EFFECTS = ["about", "adds", "removes", "goal"];
const PROPERTIES = {
  ground: ["pleasant", "color"],
  wall: ["color"],
  furniture: [...EFFECTS, "color"],
  item: [...EFFECTS, "color"],
  area: ["about"],
  person: ["about", "goal", "conditions"],
};

const draft = new Draft();
const ariaLabel = "The map. Arrow keys move, and Space draws; with Shift, arrows span a rectangle.";
const sheet = new Sheet(1, paint, { tabIndex: 0, role: "application", ariaLabel });
const [readout, palette, properties] = [h("output"), h("div.stack"), h("div.stack")];
const layers = Object.fromEntries(
  ["things", "areas", "people"].map((name) => [
    name,
    h("input", { type: "checkbox", checked: true, onchange: paint }),
  ]),
);
const sizes = ["width", "height"].map((name) =>
  numberBox(1, { min: 3, max: 300, ariaLabel: name, onchange: resize }),
);
let tool = { kind: "symbol", name: "#" };
let [cursor, anchor] = [[1, 1], null]; // the two corners of what is about to be drawn

function box() {
  const [xs, ys] = [0, 1].map((axis) =>
    [cursor[axis], (anchor ?? cursor)[axis]].sort((a, b) => a - b),
  );
  return [xs[0], ys[0], xs[1], ys[1]];
}

function paint() {
  const { map } = draft;
  if (!map || !sheet.width) return;
  sheet.frame(boundsOf(map), 2);
  const pen = sheet.pen();
  drawGround(sheet, pen, map, sheet.unit > 8 ? 1 : 0);
  for (const [mark, x, y] of layers.things.checked ? map.things : [])
    drawThing(sheet, pen, mark, map.legend[mark], x, y);
  if (layers.areas.checked) drawAreas(sheet, pen, map, true);
  const people = layers.people.checked ? map.people : [];
  for (const { x, y } of people) drawPerson(sheet, pen, x, y, PALETTE[0]);
  drawNames(
    sheet,
    pen,
    people.map(({ name, x, y }) => [name, x, y]),
  );
  const [left, top, right, bottom] = box();
  for (const [lineWidth, strokeStyle] of [
    [4, "white"],
    [2, INK],
  ]) {
    Object.assign(pen, { lineWidth, strokeStyle });
    pen.strokeRect(
      sheet.x(left - 0.5),
      sheet.y(top - 0.5),
      (right - left + 1) * sheet.unit,
      (bottom - top + 1) * sheet.unit,
    );
  }
  readout.value = cursor.join();
}

function edit(change) {
  draft.remember();
  change();
  refresh();
}

function refresh() {
  draft.store();
  [sizes[0].value, sizes[1].value] = [draft.width, draft.height];
  if (tool.kind !== "erase" && !entry()) tool = { kind: "symbol", name: "#" };
  showPalette();
  moveTo(cursor);
}

function resize() {
  if (sizes.every((size) => size.value && size.reportValidity()))
    edit(() => draft.resize(...sizes.map((size) => Number(size.value))));
}

/** What the tool draws: a symbol of the legend, an area or a person. */
function entry() {
  const { legend, areas, people } = draft.map;
  return tool.kind === "symbol"
    ? legend[tool.name]
    : { area: areas, person: people }[tool.kind]?.find((e) => e.name === tool.name);
}

function moveTo([x, y]) {
  cursor = [
    Math.min(Math.max(Math.round(x), 1), draft.width),
    Math.min(Math.max(Math.round(y), 1), draft.height),
  ];
  paint();
}

function apply() {
  const [left, top, right, bottom] = box();
  anchor = null;
  edit(() => {
    if (tool.kind === "area") return entry().boxes.push([left, top, right, bottom]);
    if (tool.kind === "person")
      return draft.isWall(...cursor) || Object.assign(entry(), { x: cursor[0], y: cursor[1] });
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++)
        tool.kind === "erase" ? draft.erase(x, y) : draft.paint(tool.name, x, y);
    }
  });
}

Object.assign(sheet.element, {
  onpointerdown(event) {
    sheet.element.setPointerCapture(event.pointerId);
    moveTo(sheet.point(event));
    anchor = cursor;
  },
  onpointermove: (event) => moveTo(sheet.point(event)),
  onpointerup: () => anchor && apply(),
  onkeydown(event) {
    const arrow = ARROWS[event.key];
    if (arrow) {
      anchor = event.shiftKey ? (anchor ?? cursor) : null;
      moveTo([cursor[0] + arrow[0], cursor[1] + arrow[1]]);
    }
    if (event.key === " ") apply();
    if (arrow || event.key === " ") event.preventDefault();
  },
});

function showPalette() {
  const { legend, areas, people } = draft.map;
  const pick = (kind, name, text, color) => {
    const onclick = () => {
      tool = { kind, name };
      showPalette();
      palette.querySelector("[aria-pressed=true]").focus();
    };
    return h(
      "button",
      { onclick, ariaPressed: String(tool.kind === kind && tool.name === name) },
      swatch(color),
      text,
    );
  };
  const symbols = (things) =>
    Object.entries(legend)
      .filter(([, s]) => isThing(s) === things)
      .map(([mark, s]) => pick("symbol", mark, s.name, s.color));
  const shelves = {
    "Ground and walls": symbols(false),
    "Furniture and items": [...symbols(true), pick("erase", "", "eraser", "white")],
    Areas: areas.map(({ name }, at) => pick("area", name, name, PALETTE[at % 6])),
    People: people.map(({ name }) => pick("person", name, name, PALETTE[0])),
  };
  fill(
    palette,
    Object.entries(shelves).map(
      ([title, picks]) => picks.length > 0 && [h("h3", title), h("div.row", picks)],
    ),
  );
  showProperties(entry());
}

function showProperties(chosen) {
  if (!chosen) return fill(properties);
  const control = (name) => {
    const type = { color: "color", pleasant: "number" }[name] ?? "text";
    const limits = type === "number" ? { min: -1, max: 1, step: 0.1 } : {};
    const onchange = ({ target }) => {
      draft.remember();
      chosen[name] = type === "number" ? Number(target.value) : target.value;
      draft.store();
      paint();
    };
    return field(name, h("input", { type, ...limits, value: chosen[name] ?? "", onchange }));
  };
  const list = { area: draft.map.areas, person: draft.map.people }[tool.kind];
  const remove =
    list &&
    h(
      "div.row",
      button("Remove", () => edit(() => list.splice(list.indexOf(chosen), 1))),
    );
  const fields = h("div.stack", PROPERTIES[chosen.kind ?? tool.kind].map(control), remove);
  const open = properties.firstChild?.open ?? false;
  fill(properties, Object.assign(details(`Properties of ${chosen.name}`, fields), { open }));
}

function adder() {
  const kind = select(["area", "person", ...KINDS], "area", { ariaLabel: "kind to add" });
  const box = textBox("", {
    required: true,
    pattern: ".*\\S.*",
    ariaLabel: "name to add",
    placeholder: "name",
  });
  const add = () =>
    edit(() => {
      const [name, { areas, people }] = [box.value.trim(), draft.map];
      box.value = "";
      if (KINDS.includes(kind.value))
        return (tool = { kind: "symbol", name: draft.addSymbol(kind.value, name) });
      tool = { kind: kind.value, name };
      if (kind.value === "area") draft.named(areas, name, { boxes: [] });
      else draft.named(people, name, { x: 2, y: 2 });
    });
  return form(add, h("div.row", kind, box, h("button", "Add")));
}

export function draw(panel) {
  const maps = h("select", { ariaLabel: "map to load" });
  const name = textBox("my town", { required: true, ariaLabel: "name of the map" });
  const [replace, saved] = [h("input", { type: "checkbox" }), hint()];
  const list = async () => fill(maps, optionsOf((await call("files")).maps));

  async function load(map) {
    const loaded = await map;
    if (loaded) edit(() => (draft.map = structuredClone(loaded)));
  }

  async function save(how) {
    const town = { ...draft.map, areas: draft.map.areas.filter((area) => area.boxes.length) };
    const file = await send("save_map", { name: name.value, town, replace: replace.checked });
    if (!file) return;
    saved.textContent = `Saved as ${file.path}`;
    list();
    const settings = { map: JSON.stringify(file.path) };
    if (how === "run" && (await startRun({ scenario: "town", settings }))) update({ tab: "Setup" });
  }

  const toggles = Object.entries(layers).map(([layer, check]) => h("label", check, ` ${layer}`));
  const undo = button("Undo", () => refresh(draft.undo()));
  const lead = h(
    "div.lead",
    h("p", "Choose what to draw, then click a cell or drag a rectangle."),
    toggles,
    undo,
  );
  fill($("#drawing"), lead, h("section.card", sheet.element, h("div.key", readout)));
  const loader = button("Load", () => load(send("load_map", { name: maps.value })));
  const buttons = [h("button.primary", { value: "run" }, "Save and run"), h("button", "Save")];
  const saver = form(
    save,
    h("div.row", name, h("label", replace, " replace")),
    h("div.row", buttons),
    saved,
  );
  saver.classList.add("sticky");
  fill(
    panel,
    h("div.row", maps, loader),
    h(
      "div.row",
      sizes[0],
      "×",
      sizes[1],
      "cells",
      button("Clear", () => edit(() => draft.clear())),
    ),
    adder(),
    properties,
    palette,
    saver,
  );
  return (_, opened) => {
    if (!opened) return;
    list();
    if (draft.map) refresh();
    else load(active().map ?? call("load_map", { name: "village" }));
  };
}
