"""Masks to scores: encoding, folds, resampling, metrics and models. Nothing here knows an algorithm."""
