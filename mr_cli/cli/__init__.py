"""The command line: parsing, and all that is shown."""
