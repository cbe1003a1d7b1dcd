"""How fast a network plays on the live page, recorded, and drawn in a real browser.

python -m benchmarks.live facebook_combined.txt
"""

import sys
import tempfile
import time

import pomg
from pomg.web.server import Server
from tests.browser import chromium

ROUNDS = 200

# Plays to the end, and counts the rounds that were drawn on the way.
PLAY = """rounds => new Promise((finish) => {
  const [world, drawn, began] = [document.querySelector(".world"), new Set(), performance.now()];
  new MutationObserver(() => {
    drawn.add(world.dataset.round);
    if (world.dataset.round == rounds) finish([drawn.size, (performance.now() - began) / 1000]);
  }).observe(world, { attributeFilter: ["data-round"] });
  document.querySelector("#play").click();
})"""


def cpu_seconds(browser):
    """Of this process, which holds the server, and of all the browser's."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return time.process_time(), sum(process["cpuTime"] for process in processes)


def measure(browser, network, scheduler, speed):
    env = pomg.make("opinion", network=network, scheduler=scheduler, rounds=ROUNDS + 1)
    with tempfile.TemporaryDirectory() as folder, Server(env, folder) as server:
        page = browser.new_page(viewport={"width": 1360, "height": 800})
        page.goto(server.url)
        page.wait_for_selector(".world[data-round='0']")
        page.get_by_label("Speed").select_option(label=speed)
        page.click("#step")  # imports, compiled code and the record's start
        page.wait_for_selector(".world[data-round='1']")
        page.screenshot()  # waits until the ties are drawn
        before = cpu_seconds(browser)
        drawn, seconds = page.evaluate(PLAY, ROUNDS + 1)
        ours, theirs = (1000 * (b - a) for a, b in zip(before, cpu_seconds(browser), strict=True))
        page.close()
    print(
        f"{scheduler}, {speed}: {ROUNDS / seconds:.1f} rounds/s, {drawn / seconds:.1f} drawn/s; "
        f"CPU: server {ours / ROUNDS:.1f} ms a round, browser {theirs / drawn:.1f} ms a picture",
        flush=True,
    )


if __name__ == "__main__":
    with chromium() as browser:
        for scheduler in ("synchronous", "shuffled"):
            measure(browser, sys.argv[1], scheduler, "30 rounds/s")
