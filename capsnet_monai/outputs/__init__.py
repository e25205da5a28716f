"""The output folder: whose each name is, what was made of each case, and the corrections and decisions on it."""
