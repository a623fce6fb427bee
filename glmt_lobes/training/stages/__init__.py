"""The Brains of the paper's two steps."""
