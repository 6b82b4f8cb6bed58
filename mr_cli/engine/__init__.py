"""The one way through: scan, plan, map, reduce, collate, commit, publish."""
