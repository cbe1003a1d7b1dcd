// One branch as a picture: a network, a grid or a town.

import { ABSENT, INK, MARK, MISSING, PALETTE, TOP, VIRIDIS, colorOf } from "./colors.js";
import { fill, h, swatch, whenChanged, words, written } from "./dom.js";
import { state, update } from "./link.js";
import { ARROWS, Sheet, caption, disc, ring } from "./sheet.js";
import { boundsOf, drawAreas, drawGround, drawNames, drawPerson, drawThing } from "./town.js";

function unpack(text, Type = Uint8Array) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Type(bytes.buffer);
}

export const nameOf = (people, row) => people.names?.[row] ?? `agent ${people.ids[row]}`;

export class World {
  constructor() {
    const ariaLabel = "The world. Arrow keys choose an agent, and plus and minus zoom.";
    this.sheet = new Sheet(2, () => this.draw(), { tabIndex: 0, role: "application", ariaLabel });
    [this.title, this.key, this.readout] = [h("h2"), h("span.key"), h("output")];
    const foot = h("div.key", this.key, this.readout);
    this.element = h("section.card.world", this.title, this.sheet.element, foot);
    this.element.onclick = () => update({ side: this.branch.side });
    Object.assign(this.sheet.element, {
      onclick: (event) => this.choose(this.sheet.point(event)),
      onpointermove: (event) => this.describe(this.sheet.point(event)),
      onpointerleave: () => (this.readout.value = ""),
      onkeydown: (event) => this.press(event),
    });
    const zoom = (event) => {
      event.preventDefault();
      this.sheet.magnify(event.deltaY < 0 ? 1.25 : 0.8, this.sheet.pixel(event));
    };
    this.sheet.element.addEventListener("wheel", zoom, { passive: false });
  }

  show = whenChanged((branch, agent, target) => {
    Object.assign(this, { branch, target, levels: unpack(branch.levels) });
    this.place(branch.points, branch.map);
    this.number(branch.people);
    this.chosen = branch.you ?? this.rows.get(agent) ?? -1;
    this.drawKey(JSON.stringify(branch.key));
    this.draw();
    this.element.dataset.round = branch.round;
  });

  number = whenChanged((people) => {
    this.readout.value = "";
    this.rows = new Map(people.ids.map((id, row) => [id, row]));
  });

  place = whenChanged((points, map) => {
    this.points = unpack(points, Float32Array);
    const bounds = [Infinity, Infinity, -Infinity, -Infinity];
    const edge = this.branch.kind === "grid" ? 0.5 : 0;
    this.points.forEach((value, at) => {
      bounds[at % 2] = Math.min(bounds[at % 2], value - edge);
      bounds[2 + (at % 2)] = Math.max(bounds[2 + (at % 2)], value + edge);
    });
    const isStar = this.branch.kind === "network" && "you" in this.branch;
    this.bounds = map ? boundsOf(map) : isStar ? [-1.15, -1.15, 1.15, 1.15] : bounds;
  });

  at = (row) => [this.points[2 * row], this.points[2 * row + 1]];
  pixel = (row) => [this.sheet.x(this.points[2 * row]), this.sheet.y(this.points[2 * row + 1])];
  present = () => [...this.levels.keys()].filter((row) => this.levels[row] !== ABSENT);

  // Drawing

  draw() {
    const { branch, sheet } = this;
    if (!branch || !sheet.width) return;
    const isNetwork = branch.kind === "network";
    const framing = sheet.frame(this.bounds, isNetwork ? 14 : 2);
    const spacing =
      (Math.min(sheet.width, sheet.height) * sheet.zoom ** 0.5) / this.present().length ** 0.5;
    this.radius = isNetwork ? Math.min(Math.max(spacing * 0.15, 2), 11) : sheet.unit * 0.45;
    this.drawGround(framing, branch.map, branch.ties, isNetwork && branch.points);
    const pen = sheet.pen(1);
    if (branch.kind !== "grid") this.drawTrace(pen);
    if (branch.map) this.drawTown(pen);
    else this.drawAgents(pen);
    if (branch.kind === "grid") this.drawTrace(pen);
    if (this.chosen >= 0)
      ring(pen, ...this.pixel(this.chosen), this.radius + (branch.map ? 0 : 3.5), INK);
    this.drawLabels(pen);
  }

  drawLabels(pen) {
    const { people, map, you } = this.branch;
    if (map) {
      const name = (row) => nameOf(people, row) + (row === you ? " (you)" : "");
      drawNames(
        this.sheet,
        pen,
        this.present().map((row) => [name(row), ...this.at(row)]),
      );
    } else if (you !== undefined) {
      const few = this.branch.kind === "network" && this.present().length <= 30;
      for (const row of few ? this.present() : [you]) {
        const [x, y] = this.pixel(row);
        caption(
          pen,
          row === you ? "you" : nameOf(people, row),
          x,
          y + this.radius + 19,
          "center",
          INK,
        );
      }
    }
  }

  /** What seldom changes has a layer of its own: a large network's ties are slow to draw. */
  drawGround = whenChanged((_, map, ties) => {
    const pen = this.sheet.pen(0);
    if (map) {
      drawGround(this.sheet, pen, map);
      drawAreas(this.sheet, pen, map, false);
    } else if (ties) {
      const ends = unpack(ties, Uint32Array);
      const faint = Math.min(Math.max(8 / Math.sqrt(ends.length), 0.03), 0.4);
      Object.assign(pen, {
        strokeStyle: "#55616E",
        globalAlpha: faint,
        lineWidth: 1 / devicePixelRatio,
      });
      for (let at = 0; at < ends.length; at += 2) {
        pen.beginPath();
        pen.moveTo(...this.pixel(ends[at]));
        pen.lineTo(...this.pixel(ends[at + 1]));
        pen.stroke();
      }
    }
  });

  drawAgents(pen) {
    const { sheet, radius, branch } = this;
    const isGrid = branch.kind === "grid";
    if (isGrid) {
      const [left, top, right, bottom] = this.bounds;
      pen.fillStyle = "#F3F5F8";
      pen.fillRect(
        sheet.x(left),
        sheet.y(top),
        (right - left) * sheet.unit,
        (bottom - top) * sheet.unit,
      );
    }
    Object.assign(pen, { strokeStyle: "white", lineWidth: 1.2 });
    for (const row of this.present()) {
      pen.fillStyle = colorOf(branch.key, this.levels[row]);
      if (isGrid) {
        sheet.cell(pen, ...this.at(row), sheet.unit > 9 ? 1 : 0);
        continue;
      }
      const [x, y] = this.pixel(row);
      if (radius <= 2) {
        pen.fillRect(Math.round(x) - 2, Math.round(y) - 2, 3, 3); // discs this small only cost time
        continue;
      }
      pen.beginPath();
      disc(pen, x, y, radius);
      pen.fill();
      if (radius > 4) pen.stroke();
    }
  }

  drawTown(pen) {
    const { sheet, branch } = this;
    const width = this.bounds[2] - 0.5;
    pen.fillStyle = "#1B253078";
    unpack(branch.lit ?? "").forEach((lit, at) => {
      if (!lit) sheet.cell(pen, (at % width) + 1, Math.floor(at / width) + 1);
    });
    const symbols = Object.entries(branch.map.legend).filter(([, s]) =>
      /furniture|item/.test(s.kind),
    );
    for (const [name, x, y] of branch.things) {
      const known = symbols.find(([, symbol]) => symbol.name === name);
      drawThing(sheet, pen, ...(known ?? ["?", { kind: "item", color: PALETTE[1] }]), x, y);
    }
    for (const row of this.present())
      drawPerson(sheet, pen, ...this.at(row), colorOf(branch.key, this.levels[row]));
    if (this.target) ring(pen, sheet.x(this.target[0]), sheet.y(this.target[1]), this.radius, MARK);
  }

  /** Rings for those whom the traced event has reached by now, and lines from their sources. */
  drawTrace(pen) {
    const { trace, seat } = state.view;
    if (!trace || seat || trace.side !== this.branch.side) return;
    const until = trace.preview ? Infinity : this.branch.round;
    for (const { id, noticed, source } of trace.rows) {
      if (noticed === null || noticed > until || !this.rows.has(id)) continue;
      const here = this.pixel(this.rows.get(id));
      Object.assign(pen, {
        strokeStyle: MARK,
        lineWidth: this.radius > 4 ? 1.5 : 0.75,
      }).beginPath();
      disc(pen, ...here, this.radius + 2);
      if (this.rows.has(source)) {
        pen.moveTo(...here);
        pen.lineTo(...this.pixel(this.rows.get(source)));
      }
      pen.stroke();
    }
  }

  drawKey = whenChanged(() => {
    const { name, labels, low, high } = this.branch.key;
    const ramp = swatch(`linear-gradient(to right, ${VIRIDIS})`);
    ramp.classList.add("ramp");
    const entries = labels.map((label, at) => h("span", swatch(PALETTE[at]), label));
    const scale = h("span", written(low), ramp, written(high));
    fill(this.key, name && h("b", words(name)), labels.length ? entries : scale);
  });

  // Pointing

  /** The agent with the least `cost(dx, dy)` from a point, if any has a finite one. */
  best([x, y], cost) {
    let [found, least] = [-1, Infinity];
    for (const row of this.present()) {
      const value = cost(this.points[2 * row] - x, this.points[2 * row + 1] - y, row);
      if (value < least) [found, least] = [row, value];
    }
    return found;
  }

  near(point) {
    const reach = Math.max(this.radius * 1.6, 9) / this.sheet.unit;
    return this.best(point, (dx, dy) =>
      Math.hypot(dx, dy) <= reach ? Math.hypot(dx, dy) : Infinity,
    );
  }

  describe(point, row = this.near(point)) {
    const { key, people, things, map } = this.branch;
    const [x, y] = point.map(Math.round);
    const level = this.levels[row];
    const value =
      key.labels[level] ??
      `about ${(key.low + (level / TOP) * (key.high - key.low)).toPrecision(2)}`;
    const agent =
      row >= 0 && nameOf(people, row) + (key.name && level !== MISSING ? `: ${value}` : "");
    const lying = (things ?? [])
      .filter((thing) => thing[1] === x && thing[2] === y)
      .map(([name]) => name);
    this.readout.value = [agent, ...lying, map && `${x},${y}`].filter(Boolean).join(" · ");
  }

  choose(point) {
    if ("you" in this.branch) {
      if (this.branch.map) update({ target: point.map(Math.round) });
    } else if (this.near(point) >= 0) {
      this.select(this.near(point));
    }
  }

  select(row) {
    const tab = ["Enter", "Ask"].includes(state.tab) ? state.tab : "Inspect";
    update({ agent: this.branch.people.ids[row], side: this.branch.side, tab });
    this.describe(this.at(row), row);
  }

  press(event) {
    const { sheet, branch, chosen } = this;
    const zoom = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
    if (zoom)
      sheet.magnify(zoom, chosen < 0 ? [sheet.width / 2, sheet.height / 2] : this.pixel(chosen));
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [east, south] = ARROWS[event.key];
    if ("you" in branch) {
      const [x, y] = this.target ?? this.at(chosen);
      return this.choose([x + east, y + south]);
    }
    const ahead = (dx, dy, row) => {
      const [along, across] = [dx * east + dy * south, Math.abs(dx * south - dy * east)];
      return along > 0 || (!dx && !dy && (row - chosen) * (east + south) > 0)
        ? along + 2 * across
        : Infinity;
    };
    const row = chosen < 0 ? this.present()[0] : this.best(this.at(chosen), ahead);
    if (row >= 0) this.select(row);
  }
}
