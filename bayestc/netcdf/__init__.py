"""The format in which results are stored: its schema, codecs and migrations."""
