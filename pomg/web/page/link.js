// The link to the server, and the state that all parts of the page share.
// The run lives in the server, so a page that reloads or reconnects has lost nothing.

export const API = new URL("../api/", import.meta.url);
const listeners = [];

export const state = {
  view: null,
  status: {},
  catalog: null,
  notice: null,
  connected: true,
  waiting: 0, // commands without an answer yet
  tab: sessionStorage.tab ?? "Setup",
  agent: sessionStorage.agent ?? "",
  side: 0,
};

export const listen = (listener) => listeners.push(listener);

export function update(changes = {}) {
  Object.assign(state, changes);
  if (state.view?.seat) state.tab = "Enter"; // the other tools show what an agent cannot see
  Object.assign(sessionStorage, { tab: state.tab, agent: state.agent });
  if (state.view && state.catalog) for (const listener of listeners) listener(state);
}

/** The branch that the tools work on. */
export function active() {
  const { branches } = state.view;
  return branches.find((branch) => branch.side === state.side) ?? branches[0];
}

/** Sends a command. Its answer, or true if it has none; a refusal is thrown. */
export async function call(name, values = {}) {
  const reply = await fetch(new URL(name, API), { method: "POST", body: JSON.stringify(values) });
  if (reply.ok) return (await reply.json()) ?? true;
  const { cause, remedy } =
    reply.status === 400 ? await reply.json() : { cause: await reply.text() };
  throw Object.assign(new Error(`${cause} ${remedy ?? ""}`), { cause });
}

/** As `call`, but a refusal is shown, and the answer is then undefined. */
export async function send(name, values) {
  update({ waiting: state.waiting + 1, notice: null });
  try {
    return await call(name, values);
  } catch (error) {
    state.notice = error instanceof TypeError ? "The server does not answer." : error.message;
  } finally {
    update({ waiting: state.waiting - 1 });
  }
}

/** Asks for the view again and again. The server answers when there is news. */
export async function follow() {
  let [version, parts, noticed] = [0, {}, undefined];
  const whole = (data) =>
    Object.fromEntries(Object.entries(data).map(([k, v]) => [k, v?.$part ? parts[v.$part] : v]));
  for (;;) {
    let news;
    try {
      const asked = `view?after=${state.connected ? version : 0}&have=${Object.keys(parts)}`;
      news = await (await fetch(new URL(asked, API))).json();
    } catch {
      update({ connected: false });
      await new Promise((wake) => setTimeout(wake, 1000));
      continue;
    }
    const { status, view } = news;
    parts = Object.fromEntries(news.keys.map((key) => [key, parts[key] ?? news.parts[key]]));
    const current = version || status.notice?.level === "opening";
    if (current && status.notice && status.notice.id !== noticed) {
      state.notice = `${status.notice.cause} ${status.notice.remedy}`;
    }
    [version, noticed] = [news.version, status.notice?.id];
    if (view) state.view = { ...whole(view), branches: view.branches.map(whole) };
    if (view) state.view.audit = status.audit;
    update({ status, connected: true });
    await new Promise(requestAnimationFrame);
  }
}
