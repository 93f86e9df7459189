"""Where alerts go: a rotated file, or a syslog receiver, through a queue on disk."""
