"""What the rankings of columns need from a device."""
