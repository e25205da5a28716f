"""Files, folders, the console, threads and processes. Nothing here knows of images or networks."""
