"""The terms of a stage's loss."""
