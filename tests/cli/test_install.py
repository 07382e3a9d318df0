import json
import subprocess
import sys
import zipfile

from tests.support import REPOSITORY


def test_the_wheel_holds_every_file_of_the_package_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    def files(root):
        found = (path for path in (root / "robota").rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(root) for path in found}

    assert files(tmp_path / "site") == files(REPOSITORY)
    check = [sys.executable, "-m", "robota", "permissions", "check", "Bash", "ls", "--json"]
    assert json.loads(subprocess.check_output(check, cwd=tmp_path / "site"))["verdict"] == "ask"
