"""Checks that say which explanation methods to believe, for one model."""
