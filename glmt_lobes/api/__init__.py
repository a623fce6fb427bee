"""The commands' work as functions that return objects, for scripts and notebooks."""
