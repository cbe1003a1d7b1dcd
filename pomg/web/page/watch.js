// The bar of controls at the top, and the stage: worlds, charts and posts.

import { Chart } from "./chart.js";
import { $, fill, h, optionsOf, whenChanged, words } from "./dom.js";
import { active, listen, send, state, update } from "./link.js";
import { World, nameOf } from "./world.js";

const toggle = () => send(state.view.playing || state.status.progress ? "pause" : "play");
const back = () => send("go", { round: Math.max(state.view.cursor - 1, 0) });
const step = () => send("step");
const KEYS = { p: toggle, ",": back, ".": step };

export async function startRun(values) {
  const started = await send("start", values);
  if (started) update({ agent: "", side: 0 });
  return started;
}

function wireControls() {
  [$("#play").onclick, $("#back").onclick, $("#step").onclick] = [toggle, back, step];
  $("#extend").onclick = () => send("extend", { rounds: 50 });
  $("#arrange").onclick = () => send("show", { arrange: true });
  $("#speed").onchange = ({ target }) => send("show", { speed: Number(target.value) });
  $("#column").onchange = ({ target }) => send("show", { column: target.value });
  $("#scenario").onchange = async ({ target }) => {
    if (!(await startRun({ scenario: target.value }))) target.value = active().rules.scenario;
  };
  $("#notice button").onclick = () => update({ notice: null });

  let seeking = false; // one request at a time, so that a drag builds no queue
  $("#timeline").oninput = async ({ target }) => {
    if (seeking) return;
    seeking = true;
    for (let sent; sent !== target.value; ) await send("go", { round: Number((sent = target.value)) });
    seeking = false;
  };
  listen(({ view, waiting }) => {
    $("#timeline").max = view.played;
    if (!seeking && !waiting) $("#timeline").value = view.cursor;
  });

  document.onkeydown = (event) => {
    if (event.key === "Escape") update({ notice: null });
    const typing = event.target.matches("textarea, select, [type=text], [type=number]");
    if (!typing && !event.ctrlKey && !event.metaKey && !event.altKey) KEYS[event.key]?.();
  };
}

const showScenario = whenChanged((scenario) => {
  const names = [...new Set([...state.catalog.scenario, scenario])];
  fill($("#scenario"), optionsOf(names.map((name) => [name, name.split(/[\\/]/).at(-1)]))).value = scenario;
  document.title = `${$("#scenario").selectedOptions[0].text} · pomg`;
});

const showColumns = whenChanged((listed, column) => {
  const options = [["", "default"], ...JSON.parse(listed).map((name) => [name, words(name)])];
  fill($("#column"), optionsOf(options)).value = state.view.columns.includes(column) ? column : "";
});

function showControls({ view, status }) {
  const running = view.playing || status.progress;
  $("#play").textContent = status.pausing ? "Pausing…" : running ? "Pause" : "Play";
  $("#play").disabled = view.over && !running;
  $("#step").disabled = view.over || view.seat;
  $("#back").disabled = !view.cursor || view.seat;
  $("#timeline").disabled = view.seat;
  $("#extend").hidden = !view.over || view.ended;
  $("#clock").textContent = `Round ${view.cursor}` + (view.over && view.ended ? ", the end" : ` of ${view.rounds}`);
  $("#speed").value = view.speed;
  $("#about").textContent = active().rules.about;
  $("#arrange").hidden = active().kind !== "network" || view.seat;
  showScenario(active().rules.scenario);
  showColumns(JSON.stringify(view.columns), view.column);
}

let slow; // a timer, so that a quick command does not flash a message

function showMessages({ status, waiting, connected, notice }) {
  const [done, total] = status.progress ?? [];
  const box = $("#progress");
  clearTimeout(slow);
  box.hidden = connected && !total && (box.hidden || !waiting);
  if (waiting) slow = setTimeout(() => (box.hidden = false), 500);
  const asking = total ? `The model has given ${done} of ${total} replies` : "Working…";
  box.firstChild.textContent = connected ? asking : "The server does not answer. Trying again…";
  if (total && connected) Object.assign(box.lastChild, { max: total, value: done });
  else box.lastChild.removeAttribute("value");
  $("#notice").hidden = !notice;
  if ($("#notice p").textContent !== (notice ?? "")) $("#notice p").textContent = notice;
}

const worlds = [new World(), new World()];
const charts = new Map();

function titleOf(view, branch) {
  if (view.seat) return `What ${nameOf(branch.people, branch.you)} sees`;
  const failed = Object.entries(branch.failures).map(([reason, count]) => `${count} × ${reason}`);
  const total = Object.values(branch.failures).reduce((sum, count) => sum + count, 0);
  const failures = total > 0 && h("span.hint.warn", { title: failed.join("\n") }, `${total} failed actions`);
  if (!view.fork) return [`${branch.people.ids.length.toLocaleString("en")} agents`, failures];
  const settings = Object.entries(view.fork.settings).map(([k, v]) => `${words(k)}: ${v[branch.side]}`);
  const behind = branch.round !== view.cursor && h("span.hint", `at round ${branch.round}`);
  const badge = h(`span.badge.${"ab"[branch.side]}`, "AB"[branch.side]);
  return [badge, settings.join(", ").slice(0, 90), behind, failures];
}

const showCharts = whenChanged((view) => {
  $("#below").hidden = view.seat;
  if (view.seat) return;
  const names = [...new Set(view.branches.flatMap((branch) => Object.keys(branch.measures.series)))];
  for (const name of names) if (!charts.has(name)) charts.set(name, new Chart(name));
  placeCharts(JSON.stringify(names));
  for (const name of names) charts.get(name).show(view);
});

const placeCharts = whenChanged((names) => {
  fill($("#charts"), JSON.parse(names).map((name) => charts.get(name).element));
});

const showPosts = whenChanged(({ posts, people, map }) => {
  const line = ({ round, author, to, text }) => {
    const from = author < 0 ? "news" : !map && nameOf(people, author); // a town's deeds name the doer
    const note = [`round ${round}`, from, to >= 0 && `to ${nameOf(people, to)}`].filter(Boolean);
    return h("li", h("small", note.join(" · ")), text);
  };
  $("#posts").hidden = !posts.length;
  fill($("#posts ol"), posts.map(line));
});

function showStage({ view, agent, target }) {
  worlds.forEach((world, at) => {
    const branch = view.branches[at];
    world.element.hidden = !branch;
    if (!branch) return;
    world.element.classList.toggle("active", view.branches.length > 1 && branch === active());
    fill(world.title, titleOf(view, branch));
    world.show(branch, agent, view.seat ? target : null);
  });
  showCharts(view);
  showPosts(active());
}

export function watch() {
  fill($("#worlds"), worlds.map((world) => world.element));
  wireControls();
  for (const show of [showControls, showMessages, showStage]) listen(show);
}
