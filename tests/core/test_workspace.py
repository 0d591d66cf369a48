from support.saved import push_dataset


def test_the_workspace_is_its_owners_alone_and_out_of_git(project):
    push_dataset(project, "d", [{"input": "a"}])
    root = project.workspace.root
    folders = [path for path in (root, *root.iterdir()) if path.is_dir()]
    assert {folder.stat().st_mode & 0o077 for folder in folders} == {0}
    assert (root / ".gitignore").read_text() == "*\n"
