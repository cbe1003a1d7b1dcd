from scipy.stats import ttest_rel
from stable_baselines3.common.env_checker import check_env

from benchmarks.learner import returns, trained
from pomg.kernel.adapters.gym import Learner


def test_ppo_beats_a_random_harvester():
    # Here a unit over the quota costs 2 on average, so the best harvest is at neither bound.
    settings = {"n": 10, "rounds": 20, "fine": 8}
    check_env(Learner("commons", **settings))
    episodes = 100  # fines are drawn, so one episode's return says little
    learned = returns(trained(6144, seed=0, **settings), episodes, **settings)
    at_random = returns(None, episodes, **settings)
    assert ttest_rel(learned, at_random, alternative="greater").pvalue < 0.01
    untrained = returns(trained(0, seed=0, **settings), episodes, **settings)
    assert learned.mean() > untrained.mean()
