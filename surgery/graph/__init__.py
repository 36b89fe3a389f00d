"""ONNX alone: load, save, sites, expose, cut and splice. Knows no concepts."""
