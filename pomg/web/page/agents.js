// What several tools share: choosing an agent, and showing an observation.

import {
  details,
  facts,
  field,
  fill,
  h,
  hint,
  optionsOf,
  table,
  textBox,
  whenChanged,
  words,
} from "./dom.js";
import { active, state, update } from "./link.js";
import { nameOf } from "./world.js";

const MOST_LISTED = 200;

/** A field for the chosen agent: a list if they are few, and else a box for an id. */
export function agentPicker() {
  const row = h("div");
  const onchange = ({ target }) => update({ agent: target.value.trim() });
  let box;
  const build = whenChanged((people) => {
    const listed = () => people.ids.map((id, at) => [id, nameOf(people, at)]);
    box =
      people.ids.length > MOST_LISTED
        ? textBox("", { placeholder: "an id, or click the picture" })
        : h("select", optionsOf([["", "choose, or click the picture"], ...listed()]));
    fill(row, field("agent", Object.assign(box, { onchange, ariaLabel: "agent" })));
  });
  const mark = whenChanged((_, agent) => (box.value = agent));
  function show() {
    build(active().people);
    mark(box, state.agent);
  }
  return { element: row, show };
}

/** An agent's name, by its id. */
export function called(id) {
  const { ids, names } = active().people;
  return names?.[ids.indexOf(id)] ?? id;
}

function feed(name, { table: kind, columns, titles }) {
  if (!titles.length) return null;
  const heads = Object.keys(columns).filter((head) => head !== "id" || !columns.name);
  const cell = (head, slot) =>
    head === "author_id" ? called(columns[head][slot]) || "news" : columns[head][slot];
  const rows = titles.map((_, slot) => heads.map((head) => cell(head, slot)));
  const title = name === "feed" ? `${kind} seen` : words(name);
  const shown = heads.map((head) => (head === "author_id" ? "from" : head));
  const section = details(`${title} (${titles.length})`, table(title, shown, rows));
  return Object.assign(section, { open: ["agents", "posts"].includes(kind) });
}

export function observation({ own, reward, status, feeds, words: text }) {
  const postsFirst = Object.entries(feeds).sort(
    ([, a], [, b]) => (b.table === "posts") - (a.table === "posts"),
  );
  const seen = postsFirst.map(([name, content]) => feed(name, content)).filter(Boolean);
  return [
    status && h("p.warn", `The last action failed: ${status}.`),
    seen.length ? seen : hint("Every feed is empty."),
    Object.assign(details("own values", facts({ ...own, reward: reward || null })), { open: true }),
    details("all this in words", h("pre", text)),
  ];
}

/** Fills `box` anew, and keeps what was folded and unfolded. */
export function refill(box, ...content) {
  const name = (section) => section.firstChild.textContent.replace(/ \(\d+\)$/, "");
  const open = new Map([...box.querySelectorAll("details")].map((d) => [name(d), d.open]));
  fill(box, ...content);
  for (const section of box.querySelectorAll("details"))
    section.open = open.get(name(section)) ?? section.open;
}
