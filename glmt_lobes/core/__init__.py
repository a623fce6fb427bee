"""Types and helpers that every layer shares."""
