"""Input and output: storage, cell parsing, file formats, datasets and writers."""
