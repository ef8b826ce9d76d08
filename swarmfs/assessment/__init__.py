"""How well a selection holds up: nested evaluation, stability and comparisons."""
