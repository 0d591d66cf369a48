import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from types import SimpleNamespace

from seatrial.core.util import process
from support.project import ROOT


def run_from(folder, *commands):
    # -S skips the editable install's path file, so only this folder can supply the package.
    path = os.pathsep.join([str(folder), sysconfig.get_path("purelib")])
    for args in commands:
        command = [sys.executable, "-S", "-m", "seatrial", *args]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": path})


def test_the_wheel_holds_every_source_file_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "uv", "build", "--quiet", "--out-dir", tmp_path, ROOT]
    subprocess.run(build, check=True)  # through the source distribution, as an installer would
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        shipped = {name for name in archive.namelist() if ".dist-info" not in name}
    package = ROOT / "src/seatrial"
    sources = {
        os.path.relpath(f"{folder}/{name}", package.parent)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }
    assert shipped == sources | {"seatrial/flows/prefect.yaml"}

    run_from(tmp_path / "site", ["init"], ["run", "starter.yaml"])


def test_the_example_runs_without_what_only_posix_has(project):
    script = f"""
        import sys
        sys.modules.update(fcntl=None, pwd=None)
        from seatrial.app.cli import main
        from seatrial.app.registry import all_operations
        all_operations()
        sys.exit(main(["run", "{ROOT}/examples/durations/suite.yaml"]))
    """
    assert project.python(script).startswith("Ship: proposed is 28.1 points better")


def test_what_needs_posix_says_so(project, monkeypatch):
    monkeypatch.setattr(process, "os", SimpleNamespace(name="nt"))
    for command in (["serve"], ["run", ROOT / "examples/handbook/suite.yaml"]):
        ran = project.cli(*command)
        assert (ran.code, "needs Linux or macOS; on Windows," in ran.err) == (3, True)


def test_a_checkout_without_symlinks_runs_as_an_editable_install(tmp_path):
    checkout, plain = tmp_path / "checkout", shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "src", checkout / "src", symlinks=True, ignore=plain)
    shutil.copy(ROOT / "prefect.yaml", checkout)
    for link in [path for path in (checkout / "src/seatrial").iterdir() if path.is_symlink()]:
        shutil.copytree(ROOT / link.name, checkout / link.name, ignore=plain)
        link.unlink()
        link.write_text(f"../../{link.name}")  # what git writes in its place
    run_from(checkout / "src", ["init"], ["run", "starter.yaml"], ["deployments"])
