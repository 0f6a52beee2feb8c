"""Prediction of the next click, or of a missing item, from the window."""
