// The scenario's settings: change them in the run, or start anew with them.

import { details, field, fill, form, h, hint, numberBox, whenChanged } from "./dom.js";
import { group } from "./fields.js";
import { active, send, update } from "./link.js";
import { startRun } from "./watch.js";

const DESIGN = ["scheduler", "exposure", "policy"];

export function setup(panel) {
  const show = whenChanged((rules, side, compared) => {
    const of = (test) => group(rules.fields.filter(test), rules.unfit);
    const own = of((f) => !f.shared);
    const design = of((f) => DESIGN.includes(f.name));
    const rest = of((f) => f.shared && !DESIGN.includes(f.name) && f.name !== "events");
    const seed = numberBox(rules.seed, { min: 0, required: true });

    function submit(how) {
      const settings = { ...own.read(), ...design.read(), ...rest.read() };
      if (how === "restart") startRun({ settings, seed: Number(seed.value), side });
      else if (Object.keys(settings).length) send("change", { settings, side });
      else update({ notice: "No setting was changed. A new seed needs a restart." });
    }

    const buttons = [
      h("button.primary", "Apply now"),
      h("button", { value: "restart" }, "Restart"),
    ];
    const start = h("div.stack", field("seed", seed), rest.elements);
    fill(
      panel,
      compared && hint(`These are the settings of branch ${"AB"[side]}. Click a branch to switch.`),
      form(
        submit,
        own.elements.length > 0 && [h("h3", "Parameters"), own.elements],
        h("h3", "Who acts when, sees what, decides how"),
        design.elements,
        details("Network, population, seed and length", start),
        h("div.row.sticky", buttons),
      ),
    );
  });
  return ({ view }) => show(active().rules, active().side, Boolean(view.fork));
}
