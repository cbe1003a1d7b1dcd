"""The CPU time of one `step()` of the PettingZoo view, dicts and all."""

import time

import pomg


def milliseconds(steps: int, **settings: object) -> float:
    env = pomg.make("opinion", rounds=10**6, **settings)
    env.reset(seed=0)
    actions = dict.fromkeys(env.agents, 0.5)
    env.step(actions)
    timings = []
    for _ in range(5):
        started = time.process_time()
        for _ in range(steps):
            env.step(actions)
        timings.append((time.process_time() - started) / steps * 1000)
    return sorted(timings)[2]


if __name__ == "__main__":
    print("agents  scheduler    exposure     ms a step (median of 5)")
    for n, scheduler, exposure in [
        (100, "synchronous", "neighbors"),
        (100, "synchronous", "sample:k=5"),
        (100, "shuffled", "neighbors"),
        (10_000, "synchronous", "sample:k=5"),
    ]:
        taken = milliseconds(30_000 // n, n=n, scheduler=scheduler, exposure=exposure)
        print(f"{n:6}  {scheduler:11}  {exposure:11}  {taken:.2f}")
