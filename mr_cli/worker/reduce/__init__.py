"""The reduce and sort phases: from nodes to pages of results."""
