"""Real git repositories for tests."""

import subprocess

SETTINGS = (
    "user.name=Test", "user.email=test@example.com", "commit.gpgsign=false",
    "protocol.file.allow=always", "init.defaultBranch=main",
)  # fmt: skip


def git(*args, cwd=None):
    options = [word for setting in SETTINGS for word in ("-c", setting)]
    done = subprocess.run(["git", *options, *args], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(cwd=None):
    git("init", cwd=cwd)
    git("add", "-A", cwd=cwd)
    git("commit", "-m", "Change", cwd=cwd)
    return git("rev-parse", "HEAD", cwd=cwd)


def branch_off():
    """Commits the project as main, and goes to a branch."""
    main = commit()
    git("checkout", "-b", "edit")
    return main
