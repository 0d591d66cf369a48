import os
import subprocess
import sys
import sysconfig
import zipfile

from support.project import ROOT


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

    # -S skips the editable install's path file, so only the wheel can supply the package.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    for args in (["init"], ["run", "starter.yaml"]):
        command = [sys.executable, "-S", "-m", "seatrial", *args]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": path})
