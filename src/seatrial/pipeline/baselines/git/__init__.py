"""A baseline that is a commit: `commit.read_commit` checks it out, and `kept` saves its answers."""
