"""The recipe of the shipped chest weights: films with labels of several kinds, and the views that train on them."""
