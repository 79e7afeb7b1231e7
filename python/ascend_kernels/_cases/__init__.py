"""The calls that `selftest` makes. Between them they reach every entry, tiling key and step."""
