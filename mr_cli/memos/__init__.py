"""`@memo`: answers that are kept on disk. The name `mr_cli.memo` is the decorator's."""
