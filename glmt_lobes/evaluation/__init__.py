"""Metrics, tuning and score files."""
