"""Train and compare a declared list of models."""
