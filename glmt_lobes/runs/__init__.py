"""The one owner of a run's files, their versions and their migrations."""
