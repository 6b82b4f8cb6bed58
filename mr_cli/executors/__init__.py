"""Running tasks: on worker processes, on a cluster, or in this process."""
