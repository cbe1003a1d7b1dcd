// Firing an event, and following whom it reaches.

import { called } from "./agents.js";
import { field, fill, form, h, hint, numberBox, table, whenChanged } from "./dom.js";
import { component } from "./fields.js";
import { active, send, update } from "./link.js";

function traced({ event, round, rows, count, preview, path }) {
  const acted = rows.filter((row) => row.acted !== null).length;
  const told = ["text", "did", "otherwise"].filter((name) => rows.some((row) => row[name]));
  const line = (row) => [
    h("button.link", { onclick: () => update({ agent: row.id, tab: "Inspect" }) }, called(row.id)),
    row.noticed,
    [row.how, row.source && called(row.source)].filter(Boolean).join(" "),
    row.acted,
    ...told.map((name) =>
      name === "text" ? row.text : row[name]?.replace(/(\.\d{4})\d+/g, "$1…"),
    ),
  ];
  const heads = ["agent", "noticed", "how", "acted", ...told];
  return [
    h("h3", `${preview ? "Preview" : "Trace"} from round ${round}`),
    h("pre", event),
    h(
      "p.callout",
      `It reaches ${count} agents` +
        (count === rows.length ? `, and changes what ${acted} of them do.` : "."),
    ),
    count > 0 && table("Trace", heads, rows.map(line)),
    hint(
      preview
        ? "Rings mark whom it would reach."
        : "Play on: a ring marks each agent from the round in which it noticed.",
      ` Saved as ${path}`,
    ),
  ];
}

export function intervene(panel) {
  const [top, box, log] = [h("div"), h("div.stack"), h("div.stack")];
  const rounds = numberBox(5, { min: 0, max: 1000, required: true, ariaLabel: "rounds to trace" });
  fill(panel, top, box, log);

  const build = whenChanged((isTown) => {
    const event = component(
      "event",
      "event",
      { use: isTown ? "happening" : "news" },
      isTown ? [] : ["happening"],
    );
    const submit = (how) =>
      send("fire", {
        event: event.whole(),
        rounds: Number(rounds.value),
        preview: how === "preview",
        side: active().side,
      });
    const buttons = h(
      "div.row",
      h("button.primary", "Fire"),
      h("button", { value: "preview" }, "Preview only"),
    );
    const how = hint(
      "A trace plays two copies on the same luck, with and without the event. 0 rounds skips it.",
    );
    fill(top, form(submit, event.element, field("rounds to trace", rounds), how, buttons));
  });
  const showTrace = whenChanged((trace) => fill(box, trace && traced(trace)));
  const showLog = whenChanged((listed) => {
    const rows = JSON.parse(listed).map(({ round, text }) => [round, text]);
    fill(
      log,
      rows.length > 0 && [
        h("h3", "So far"),
        table("Interventions", ["after round", "event"], rows),
      ],
    );
  });
  return ({ view }) => {
    build(Boolean(active().map));
    showTrace(view.seat ? null : view.trace);
    showLog(JSON.stringify(active().events ?? []));
  };
}
