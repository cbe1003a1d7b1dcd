"""The game as PettingZoo and Gymnasium want it. Each view drives the same `Sim`."""
