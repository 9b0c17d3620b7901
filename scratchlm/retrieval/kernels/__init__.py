"""The compiled loops of indexing and searching."""
