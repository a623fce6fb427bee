"""Tables and reports that compare systems."""
