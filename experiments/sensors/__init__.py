"""Recordings and series, from public data to a simulated chip."""
