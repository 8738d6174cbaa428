"""Encodings, which turn a file's cells into neurons' values and back: one for each form of data."""
