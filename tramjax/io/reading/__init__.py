"""Readers that turn users' files into cells, recordings, strings, strokes and automata."""
