"""Sensitivity, selection, switches and verdicts."""
