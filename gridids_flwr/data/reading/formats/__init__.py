"""Each file format, from its bytes to blocks of rows."""
