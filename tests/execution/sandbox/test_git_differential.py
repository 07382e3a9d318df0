"""Git leaves the same files, refs, reflogs and index from inside the sandbox as from outside."""

import subprocess

import pytest

from tests.execution.sandbox.git_scripts import compare

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.mark.parametrize("seed", [1, 2])
def test_random_scripts(tmp_path, home, seed):
    compare(tmp_path.resolve(), seed, lines=14)


def test_random_scripts_with_reftable(tmp_path, home):
    if "reflog write" not in subprocess.run(["git", "reflog", "-h"], capture_output=True, text=True).stdout:
        pytest.skip("this needs a git with reftable and `git reflog write`")

    compare(tmp_path.resolve(), 3, lines=14, init="GIT_DEFAULT_REF_FORMAT=reftable")
