"""The one exception that commands turn into a message."""


class GlmtError(Exception):
    """A fault in the user's input or surroundings. The message is one line that names the cause."""
