"""Which parts of an input, or which concepts, a score rests on."""
