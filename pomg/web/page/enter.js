// Taking an agent's place: its observation, and a form for the actions of its turn.

import { agentPicker, called } from "./agents.js";
import {
  button,
  field,
  fill,
  form,
  h,
  hint,
  numberBox,
  select,
  textBox,
  whenChanged,
  words,
} from "./dom.js";
import { number } from "./fields.js";
import { active, send, state, update } from "./link.js";

const tall = (title, control) => h("label.field.tall", h("span", title), control);
const nested = (flat, shape) =>
  shape.length < 2
    ? flat
    : Array.from({ length: shape[0] }, () =>
        nested(
          flat.splice(
            0,
            shape.slice(1).reduce((a, b) => a * b),
          ),
          shape.slice(1),
        ),
      );

function several(titles, make, combine = (values) => values) {
  const controls = titles.map(make);
  const rows = controls.map((control, at) => field(titles[at], control.element));
  return {
    element: h("div.stack.inner", rows),
    read: () => combine(controls.map((c) => c.read())),
    many: true,
  };
}

function one(action, value, label) {
  const { low: min, high: max, integer } = action;
  const start = Math.min(
    Math.max(typeof value === "number" ? value : 0, min ?? -Infinity),
    max ?? Infinity,
  );
  const { input, element } = number(Number(start.toPrecision(4)), { min, max, integer, label });
  return { input, element, read: () => Number(input.value) };
}

function list(options, value) {
  const input = select(options, value);
  return { input, element: input, read: () => Number(input.value) };
}

function control(action, sees) {
  const titles = sees.feeds[action.feed]?.titles;
  switch (action.kind) {
    case "choice": {
      const options = [...action.labels.entries()].filter(([at]) => action.legal?.[at] ?? true);
      return list(options, options.find(([, label]) => label === sees.own[action.name])?.[0]);
    }
    case "target":
      return list([...(action.optional ? [[-1, "none"]] : []), ...titles.entries()]);
    case "each":
      return several(titles, () => control(action.each, sees));
    case "shares": {
      const shares = (values) => values.map((value) => value / values.reduce((a, b) => a + b) || 0);
      const weights = several(
        action.labels,
        () => one({ low: 0, high: 100, integer: true }, 50),
        shares,
      );
      weights.element.append(hint("These weights are scaled to sum to 1."));
      return weights;
    }
    case "number": {
      if (!action.shape.length)
        return one(
          action,
          action.optional ? 0 : sees.own[action.name],
          action.about || action.name,
        );
      const places = Array.from({ length: action.shape.reduce((a, b) => a * b) }, (_, at) =>
        String(at + 1),
      );
      return several(
        places,
        () => one(action, 0),
        (values) => nested(values, action.shape),
      );
    }
    default: {
      const input = textBox("", {
        placeholder: action.words ? `at most ${action.words} words` : "",
      });
      return { input, element: input, read: () => input.value };
    }
  }
}

/** The form of one turn. An optional action shows only if the chosen verb reads it. */
function turnForm({ actions, sees, turn }) {
  const controls = Object.fromEntries(
    actions.map((action) => [action.name, control(action, sees)]),
  );
  const isRead = (action) =>
    action.kind === "text" ||
    Object.entries(action.when).every(([verb, reads]) => reads[controls[verb].read()]);
  const rows = actions.map(({ name, about }) => {
    const { element, many } = controls[name];
    return many
      ? h("div.stack", h("p", about || words(name)), element)
      : tall(about || words(name), element);
  });
  const fold = () => actions.forEach((action, at) => (rows[at].hidden = !isRead(action)));

  function submit() {
    const given = actions.filter((action) => isRead(action) || !action.optional);
    send("act", {
      turn,
      actions: Object.fromEntries(given.map(({ name }) => [name, controls[name].read()])),
    });
  }

  /** A cell of the town that was chosen in the picture. */
  function walkTo([x, y]) {
    const go = actions.find(({ name }) => name === "do")?.labels.indexOf("go to");
    for (const [name, value] of Object.entries({
      do: go,
      x,
      y,
      place: -1,
      thing: -1,
      person: -1,
    })) {
      Object.assign(controls[name].input, { value }).dispatchEvent(new Event("input"));
    }
    fold();
  }

  const element = form(submit, rows, h("div.row", h("button.primary", "Act")));
  element.onchange = fold;
  fold();
  return { element, walkTo, submit };
}

export function enter(panel) {
  const [picker, limit] = [agentPicker(), numberBox(20, { min: 0.1, step: "any", required: true })];
  const pace = select([
    ["wait", "waits for me"],
    ["run", "runs on without me"],
  ]);
  const seconds = Object.assign(field("seconds a turn", limit), { hidden: true });
  pace.onchange = () => (seconds.hidden = pace.value === "wait");

  function takePlace() {
    if (!state.agent) return update({ notice: "Choose an agent first." });
    send("enter", {
      agent: state.agent,
      side: active().side,
      limit: seconds.hidden ? null : Number(limit.value),
    });
  }

  const outside = form(
    takePlace,
    hint(
      "Take an agent's place. You see only what it sees, and have the same actions. The record keeps what you do.",
    ),
    picker.element,
    field("the world", pace),
    seconds,
    h("div.row", h("button.primary", "Take its place")),
  );
  const [title, clock, acting] = [h("h2"), h("p.callout"), h("div.stack")];
  const inside = h(
    "div.stack",
    h(
      "div.row",
      title,
      button("Leave", () => send("leave")),
    ),
    clock,
    acting,
  );
  title.style.flex = 1;
  fill(panel, outside, inside);
  let turn;

  const showTurn = whenChanged((name) => {
    const { seat } = state.view;
    const hadFocus = acting.contains(document.activeElement);
    state.target = null;
    turn = name && turnForm(seat);
    fill(
      acting,
      turn?.element,
      turn && active().map && hint("To walk, click a cell, and then Act."),
    );
    if (hadFocus) acting.querySelector("select, input:not([type=range])")?.focus();
  });
  const showTarget = whenChanged((target) => target && turn?.walkTo(target));

  function showClock() {
    const seat = state.view?.seat;
    if (!seat) return;
    const left = seat.until && Math.max(Math.ceil(seat.until - Date.now() / 1000), 0);
    const paceText = seat.until
      ? `${left} s left.`
      : seat.limit
        ? "The clock is paused."
        : "The world waits.";
    const idle = state.view.over ? "The run has ended." : "It is not your turn.";
    clock.textContent = seat.turn ? `Your turn in round ${seat.sees.round}. ${paceText}` : idle;
  }

  setInterval(showClock, 250);
  document.addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" && state.view.seat && state.target && target.matches(".sheet"))
      turn?.submit();
  });
  return ({ view: { seat } }) => {
    [outside.hidden, inside.hidden] = [Boolean(seat), !seat];
    picker.show();
    showTurn(seat?.turn, seat?.agent);
    if (!seat) return;
    title.textContent = `You are ${active().people.names ? "" : "agent "}${called(seat.agent)}`;
    showTarget(state.target);
    showClock();
  };
}
