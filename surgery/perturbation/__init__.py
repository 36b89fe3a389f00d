"""Explanations from the model's outputs alone: hide features, and see how the score moves."""
