"""Section 4 of the paper, with a file for each of its stages. `procedure` puts them in order."""
