"""From an audio file's bytes to blocks of `[time, channel]` samples, whatever its header says."""
