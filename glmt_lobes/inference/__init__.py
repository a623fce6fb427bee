"""Model folders, and detection in recordings of any length."""
