"""The social network of SALM (Koley, arXiv 2505.09081)."""

from pomg.envs.social_network.scenario import SocialNetwork

__all__ = ["SocialNetwork"]
