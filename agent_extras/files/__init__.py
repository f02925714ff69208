"""The package's forms of what the file tools stand on: encodings, diffs, search, and hints after a miss."""
