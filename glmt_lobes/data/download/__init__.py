"""Get DESED. It needs the extra `download`, and rendering the synthetic set of 2020 needs `desed`."""
