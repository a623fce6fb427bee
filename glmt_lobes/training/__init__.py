"""The SpeechBrain stages and what they need."""
