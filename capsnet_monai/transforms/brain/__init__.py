"""From a T1 scan to an aligned volume, and from its mask to volumes."""
