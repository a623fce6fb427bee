"""Get DESED through the desed package, which is an optional extra."""
