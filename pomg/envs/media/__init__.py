"""MASim (arXiv 2512.07195): opinion across countries and languages, with news and a recommender."""

from pomg.envs.media.flows import flows, plot_flows
from pomg.envs.media.judge import judge
from pomg.envs.media.scenario import Media
from pomg.envs.media.survey import Survey

__all__ = ["Media", "Survey", "flows", "judge", "plot_flows"]
