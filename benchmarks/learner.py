"""Stable-Baselines3's PPO as one harvester of the commons, beside a random one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from pomg.kernel.adapters.gym import Learner


def trained(steps: int, seed: int, **settings: Any) -> Callable[[Any], Any]:
    env = VecNormalize(DummyVecEnv([lambda: Learner("commons", **settings)]), gamma=0.9)
    model = PPO("MlpPolicy", env, n_steps=512, gamma=0.9, seed=seed, device="cpu").learn(steps)
    return lambda seen: model.predict(env.normalize_obs(seen), deterministic=True)[0]


def returns(policy: Callable[[Any], Any] | None, episodes: int, **settings: Any) -> np.ndarray:
    """The return of each episode, on seeds that training did not see. No policy acts at random."""
    env, totals = Learner("commons", **settings), np.zeros(episodes)
    env.action_space.seed(0)
    for episode in range(episodes):
        seen, over = env.reset(seed=10**6 + episode)[0], False
        while not over:
            action = env.action_space.sample() if policy is None else policy(seen)
            seen, reward, terminated, truncated, _ = env.step(action)
            totals[episode] += reward
            over = terminated or truncated
    return totals


if __name__ == "__main__":
    policies = {"random": None} | {f"PPO, seed {seed}": trained(8192, seed) for seed in range(3)}
    for name, policy in policies.items():
        got = returns(policy, 30)
        error = got.std(ddof=1) / np.sqrt(len(got))
        print(f"{name:12} {got.mean():6.2f} (standard error {error:.2f})")
