"""What every other package builds on: options, paths, the disk, stamps, URLs and errors."""
