"""The generation loop, with its constraints, score cache and checkpoints."""
