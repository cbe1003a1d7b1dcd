"""Agents who decide by their traits, emotion, memory and plans."""

from pomg.policies.personality.bearing import Bearing
from pomg.policies.personality.policy import Personality
from pomg.policies.personality.psyche import Psyche, Situation

__all__ = ["Bearing", "Personality", "Psyche", "Situation"]
