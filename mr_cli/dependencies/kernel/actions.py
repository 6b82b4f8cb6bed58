"""What an event tells of its path."""

READ = "read"
UPDATE = "update"  # It is opened for both reading and writing.
STAT = "stat"
LIST = "list"
RUN = "run"
LINK = "link"  # It is read as a link, or entered as a folder, perhaps through links.
WRITE = "write"  # It is made, opened just for writing, renamed or removed.
FILL = "fill"  # Bytes are written into it.
CREATE = "create"  # The listener tells it as a write, unless the path is there already.
OPEN = "open"  # The listener tells it as one of the others, by its flags.
