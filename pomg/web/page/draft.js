// A map that is being drawn, in the form that the server reads. It survives a reload.

import { isWall } from "./town.js";

const COLORS = { ground: "#F1EDE4", wall: "#4A4A4A", furniture: "#8C6D46", item: "#E69F00" };
const MARKS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789~^*+=%&$@!?";
const MOST_UNDONE = 100;

export const KINDS = Object.keys(COLORS);
export const isThing = (symbol) => ["furniture", "item"].includes(symbol.kind);

export class Draft {
  map = JSON.parse(sessionStorage.draft ?? "null");
  #before = [];

  get width() {
    return [...this.map.ground[0]].length;
  }

  get height() {
    return this.map.ground.length;
  }

  /** Call before a change, so that it can be undone. */
  remember() {
    if (this.map) this.#before = [...this.#before.slice(-MOST_UNDONE), structuredClone(this.map)];
  }

  undo() {
    this.map = this.#before.pop() ?? this.map;
  }

  store() {
    sessionStorage.draft = JSON.stringify(this.map);
  }

  /** Open ground inside a wall, with the same symbols to draw with. */
  clear() {
    const row = `#${".".repeat(Math.max(this.width - 2, 0))}#`.slice(0, this.width);
    const ground = this.map.ground.map((_, y) =>
      y % (this.height - 1) ? row : "#".repeat(this.width),
    );
    Object.assign(this.map, { ground, things: [], areas: [], people: [] });
  }

  resize(width, height) {
    const { map } = this;
    const row = (_, y) => [...(map.ground[y] ?? ""), ...".".repeat(width)].slice(0, width).join("");
    map.ground = Array.from({ length: height }, row);
    map.things = map.things.filter(([, x, y]) => this.holds(x, y));
    map.people = map.people.filter(({ x, y }) => this.holds(x, y));
    for (const area of map.areas) {
      const kept = area.boxes.filter(([left, top]) => this.holds(left, top));
      area.boxes = kept.map(([l, t, r, b]) => [l, t, Math.min(r, width), Math.min(b, height)]);
    }
    map.areas = map.areas.filter((area) => area.boxes.length);
  }

  holds = (x, y) => x >= 1 && y >= 1 && x <= this.width && y <= this.height;
  isWall = (x, y) => isWall(this.map, x, y);

  /** Adds a symbol, and returns its mark: its initial if that is free. */
  addSymbol(kind, name) {
    const mark = [...name[0].toLowerCase(), ...MARKS].find(
      (m) => MARKS.includes(m) && !(m in this.map.legend),
    );
    if (mark) this.map.legend[mark] = { kind, name, about: "", color: COLORS[kind] };
    return mark;
  }

  paint(mark, x, y) {
    const { map } = this;
    if (isThing(map.legend[mark])) {
      const isThere = map.things.some((thing) => thing.join() === [mark, x, y].join());
      if (!isThere && !this.isWall(x, y)) map.things.push([mark, x, y]);
      return;
    }
    map.ground[y - 1] = [...map.ground[y - 1]].with(x - 1, mark).join("");
    if (this.isWall(x, y)) this.erase(x, y);
  }

  erase(x, y) {
    const { map } = this;
    map.things = map.things.filter((thing) => thing[1] !== x || thing[2] !== y);
    map.people = map.people.filter((person) => person.x !== x || person.y !== y);
  }

  /** The entry of `list` with this name, added if there is none. */
  named(list, name, blank) {
    if (!list.some((entry) => entry.name === name)) list.push({ name, about: "", ...blank });
    return list.find((entry) => entry.name === name);
  }
}
