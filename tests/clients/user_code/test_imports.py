"""A target gets its own checkout's modules, however another checkout is installed."""

import venv

import pytest

from seatrial.clients.component import BindContext
from seatrial.clients.user_code.runtime import OtherCheckout, Runtime
from seatrial.targets.registry import TARGETS
from support.project import questions

ANY = [{"type": "regex", "pattern": "."}]
ENTRY = "import shop.words\ndef answer(q): return shop.words.WORD"
# What setuptools' editable installs do for a layout that no .pth line can describe.
FINDER = """
import sys
from importlib.util import spec_from_file_location

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, "{}/shop/__init__.py") if name == "shop" else None

sys.meta_path.append(Finder)
"""


def checkouts(project, layout, hook=False):
    """`main` and `branch`, the second installed in editable mode."""
    for name in ("main", "branch"):
        project.write(f"{name}/pyproject.toml", '[project]\nname = "shop"')
        project.write(f"{name}/{layout}/shop/__init__.py", "")
        project.write(f"{name}/{layout}/shop/words.py", f"WORD = '{name}'")
        project.write(f"{name}/{layout}/shop/bot.py", ENTRY)
        project.write(f"{name}/evals/target.py", ENTRY)
    venv.create(project.folder / "branch/.venv", symlinks=True)
    (site,) = project.folder.glob("branch/.venv/lib/*/site-packages")
    packages = project.folder / "branch" / layout
    (site / "shop_finder.py").write_text(FINDER.format(packages))
    (site / "shop.pth").write_text("import shop_finder" if hook else str(packages))
    return site


def said(project, targets, **more):
    ran = project.run(questions(1), targets, ANY, **more)
    assert "runs" in ran.json, ran.err
    rows = project.sql(
        f"select * from results where run_id like '{ran.json['id']}%' order by run_id"
    )
    return [row["output"] for row in rows], ran


def python(function, **more):
    return {"type": "python", "function": function, **more}


def both():
    return {
        name: python(f"{name}/evals/target.py:answer", python="branch/.venv/bin/python")
        for name in ("main", "branch")
    }


def of_commit(project, function):
    main, branch = (project.folder / name for name in ("main", "branch"))
    runtime = Runtime(root=str(main), instead_of=str(branch))
    context = BindContext(project.workspace, main / "evals", None, runtime=runtime)
    return TARGETS.parse(python(function, python="../.venv/bin/python")).bind(context)


@pytest.mark.parametrize(("layout", "hook"), [(".", False), ("src", False), ("lib", True)])
def test_two_checkouts_with_an_editable_install(project, layout, hook):
    checkouts(project, layout, hook)
    assert said(project, both())[0] == ["main", "branch"]


@pytest.mark.slow
def test_a_commits_target_imports_and_reads_that_commits_files(project):
    checkouts(project, "lib", hook=True)
    project.write("main/prompt.txt", "old prompt")
    project.write("main/lib/shop/words.py", "WORD = open('prompt.txt').read()")
    assert said(project, {"t": of_commit(project, "shop.bot:answer").spec()})[0] == ["old prompt"]


def test_a_module_that_only_the_other_checkout_has_is_refused(project):
    checkouts(project, "src")
    project.write("branch/src/local_settings.py", "")
    caught = "def answer(q):\n try: import local_settings\n except ImportError: ...\n return q"
    project.write("main/evals/target.py", caught)
    ran = project.run(questions(1), both(), ANY)
    assert (ran.code, "local_settings.py has no counterpart" in ran.err) == (3, True)
    project.write("main/evals/target.py", "import local_settings")
    with pytest.raises(OtherCheckout):
        of_commit(project, "target.py:answer")


def test_a_copy_that_was_installed_from_the_other_checkout_is_refused(project):
    site = checkouts(project, "lib")
    (site / "shop.pth").unlink()
    (project.folder / "branch/lib/shop").rename(site / "shop")
    info = site.relative_to(project.folder) / "shop-1.dist-info"
    project.write(info / "direct_url.json", f'{{"url": "{(project.folder / "branch").as_uri()}"}}')
    project.write(info / "RECORD", "shop/__init__.py,,\nshop/words.py,,\n")
    with pytest.raises(OtherCheckout, match="was installed from"):
        of_commit(project, "target.py:answer")


def test_a_checkout_that_the_code_puts_on_the_path_is_the_one_that_it_gets(project):
    checkouts(project, "src")
    project.write("branch/evals/old.py", f"import sys\nsys.path.append('main/src')\n{ENTRY}")
    assert said(project, {"t": python("branch/evals/old.py:answer")})[0] == ["main"]


@pytest.mark.slow
def test_modules_are_found_from_the_projects_root_and_are_part_of_the_version(project):
    checkouts(project, "src")
    project.write(
        "main/evals/check.py",
        "import shop.words\ndef grade(output): return output == shop.words.WORD",
    )
    targets = {"file": python("target.py:answer"), "module": python("shop.bot:answer")}
    versions = []
    for word in ("one", "three"):
        project.write("main/src/shop/words.py", f"WORD = '{word}'")
        cases = {"rows": questions(1)}
        ran = project.run(cases, targets, [python("check.py:grade")], file="main/evals/suite.yaml")
        assert [run["passed"] for run in ran.json["runs"]] == [1, 1], ran.out
        versions.append({run["target_fingerprint"] for run in ran.json["runs"]})
    assert versions[0].isdisjoint(versions[1])
