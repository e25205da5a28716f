"""One reader for each format. They give plain arrays, and import ITK and pydicom only when a file needs them."""
