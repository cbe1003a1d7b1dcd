// One agent: what it was shown, its prompt and reply, its mind, and what it has done.

import { agentPicker, called, observation, refill } from "./agents.js";
import { button, details, facts, fill, h, hint, table, whenChanged, written } from "./dom.js";
import { active, call, send, update } from "./link.js";

const REST = 500; // milliseconds between two looks at a run that plays

const deed = ({ did, failure, person }) =>
  [written(did), failure && `failed: ${failure}`, person && "(a person decided)"]
    .filter(Boolean)
    .join(" ");

function turn(shown) {
  const when = `round ${shown.round}` + (shown.stage === "act" ? "" : `, ${shown.stage}`);
  if (!shown.did) return [h("h3", "What it would be shown now"), observation(shown)];
  const notes = Object.entries(shown.notes).filter(([, value]) => written(value));
  const isLong = ([, value]) => written(value).length > 40;
  const short = notes.filter((note) => !isLong(note));
  return [
    h("h3", `What it did in ${when}`),
    h("div.callout", facts(shown.did), h("p", deed({ ...shown, did: {} }))),
    notes.filter(isLong).map(([name, value]) => details(name, h("pre", written(value)))),
    short.length > 0 && details("what its policy noted", facts(Object.fromEntries(short))),
    h("h3", "What it was shown for that"),
    observation(shown),
  ];
}

function report(found) {
  const marked = ([name, value]) => [
    found.hidden.includes(name) ? `${name} (hidden)` : name,
    value,
  ];
  const roundOf = ({ round }) => h("button.link", { onclick: () => send("go", { round }) }, round);
  const past = found.past.map((entry) => [roundOf(entry), deed(entry)]);
  const name = called(found.id);
  return [
    h("h2", name === found.id ? `Agent ${name}` : name),
    h(
      "div.row",
      button("Take its place", () => update({ tab: "Enter" })),
      button("Interview", () => update({ tab: "Ask" })),
    ),
    found.shown.map(turn),
    h("h3", "Mind"),
    Object.keys(found.mind).length ? facts(found.mind) : hint("Its policy remembers nothing."),
    h("h3", "Past actions"),
    past.length ? table("Past actions", ["round", "did"], past) : hint("None."),
    found.since > 1 &&
      hint(`These go back to round ${found.since}. Go back in time for earlier ones.`),
    details(
      `true state after round ${found.round}`,
      facts(Object.fromEntries(Object.entries(found.state).map(marked))),
    ),
  ];
}

export function inspect(panel) {
  const [picker, box] = [agentPicker(), h("div.stack")];
  fill(panel, picker.element, box);
  let [wanted, busy] = [null, false];

  async function look() {
    for (busy = true; wanted;) {
      const asked = wanted;
      wanted = null;
      refill(box, await call("inspect", asked).then(report, (error) => hint(error.message)));
      if (wanted?.agent === asked.agent) await new Promise((wake) => setTimeout(wake, REST));
    }
    busy = false;
  }

  const show = whenChanged((agent, side) => {
    wanted = agent ? { agent, side } : null;
    if (!agent)
      fill(box, hint("Choose an agent to see exactly what it was shown, and what it did."));
    else if (!busy) look();
  });
  return ({ view, agent }) => {
    const { side, round, record, rules, events } = active();
    picker.show();
    show(agent, side, round, record, rules, events?.length, Boolean(view.seat));
  };
}
