"""From a table and settings to chosen columns, and the scikit-learn face of that."""
