// Forking the run with one thing changed, and turning the comparison into a study.

import {
  button,
  details,
  field,
  fill,
  form,
  h,
  hint,
  select,
  table,
  whenChanged,
  words,
} from "./dom.js";
import { group } from "./fields.js";
import { send } from "./link.js";

const FIRST = ["scheduler", "exposure", "policy"];

function forkForm(rules) {
  const rank = (spec) => (FIRST.includes(spec.name) ? 0 : spec.shared ? 2 : 1);
  const specs = rules.fields
    .filter(({ name }) => !["events", "rounds"].includes(name))
    .sort((a, b) => rank(a) - rank(b));
  const what = select(
    specs.map(({ name, start }) => [name, words(name) + (start ? " (at round 0 only)" : "")]),
  );
  const [box, submit] = [h("div.stack"), h("button.primary")];
  let controls;
  what.onchange = () => {
    controls = group(
      specs.filter((spec) => spec.name === what.value),
      rules.unfit,
    );
    fill(box, controls.elements);
  };
  what.onchange();
  const about = hint(
    "Both branches share their past and their luck, so whatever parts them comes from your change.",
  );
  const fork = () => send("compare", { settings: controls.read() });
  return {
    submit,
    element: form(fork, about, field("what to change", what), box, h("div.row", submit)),
  };
}

function comparison(verdict, numbers) {
  const study = h("div.stack");
  async function write() {
    const file = await send("write_study");
    if (file)
      fill(
        study,
        hint("Run it with:"),
        h("pre", `pomg audit ${file.path}`),
        details("the file", h("pre", file.text)),
      );
  }
  return [
    verdict,
    numbers,
    h("h3", "Is it more than luck?"),
    hint("This is one seed. A study repeats both arms over many seeds and designs."),
    h("div.row", h("button.primary", { onclick: write }, "Write a study file")),
    study,
    h("h3", "End the comparison"),
    h(
      "div.row",
      [0, 1].map((side) => button(`Go on with ${"AB"[side]}`, () => send("keep", { side }))),
    ),
    hint("Each branch keeps its record."),
  ];
}

export function compare(panel) {
  const [verdict, numbers] = [h("p.callout"), h("div")];
  let forking;
  const build = whenChanged((rules) => {
    forking = rules && forkForm(rules);
    fill(panel, forking?.element ?? comparison(verdict, numbers));
  });
  return ({ view: { fork, branches, cursor } }) => {
    build(fork ? null : branches[0].rules);
    if (!fork) return (forking.submit.textContent = `Fork at round ${cursor}`);
    const parted =
      fork.parted === null
        ? "Their outcomes agree so far."
        : `Their outcomes part in round ${fork.parted}.`;
    verdict.textContent = `Forked after round ${fork.round}. ${parted}`;
    const [a, b] = branches.map((branch) => branch.outcomes);
    const rows = Object.keys(a ?? {}).map((name) => [
      words(name),
      a[name],
      b[name],
      b[name] - a[name],
    ]);
    fill(numbers, b && table("Outcomes", [`round ${cursor}`, "A", "B", "B − A"], rows));
  };
}
