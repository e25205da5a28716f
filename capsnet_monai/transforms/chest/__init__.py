"""From a radiograph to a small square, and from its mask to areas."""
