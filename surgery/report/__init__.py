"""Plots and pages. Nothing here measures anything."""
