"""Drawings as limit cycles, from the post "The Elman RNN" and beyond it."""
