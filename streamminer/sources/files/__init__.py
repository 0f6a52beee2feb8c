"""Reading files and standard input: decompression, format detection and sorting by time."""
