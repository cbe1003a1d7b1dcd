"""The game itself. Nothing here imports another part of pomg."""
