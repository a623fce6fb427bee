"""Audio, label files, corpora and the feature cache."""
