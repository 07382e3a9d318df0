"""Each line is really run on scratch files, to show that the verdict was the true one."""

import os
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from robota.core.modes import MODES
from robota.execution.changes.limits import MAX_DATA_BYTES
from tests.execution.guard.scene import play
from tests.permissions.scene import decide, make_gate, verdict
from tests.support import git, write

PATCH = "--- a/config/app.json\n+++ b/config/app.json\n@@ -1 +1 @@\n-local\n+patched\n"
DENIED = ["Edit(config/*.json)", "Edit(/migrations/**)", "Read(.env)"]

NAMED = [
    "cd template && cp --parents config/app.json ..",
    "gzip config/app.json",
    "sort -ro config/app.json notes.txt",
    "perl -0pi -e s/local/x/ config/app.json",
    "perl -0777 -pi.bak -e s/local/x/ config/app.json",
    "sed -Ei s/local/x/ config/app.json",
    "sed --in-pl s/local/x/ config/app.json",
    "git restore config/app.json",
    "git checkout -- config/app.json",
    "cd config && rm $PWD/app.json",
    "cd config && echo x > `pwd`/app.json",
    "rm ${F:-config/app.json}",
    'rm "${F-${G:-"config"}/app.json}"',
    "F=1; rm ${F:+config/app.json}",
    'D=config; rm -r "${D:?}"/*',
    "F=config/app.json.bak; rm ${F%.*}",
    "F=template/config/app.json; cp $F ${F#*/}",
    'for f in template/config/*; do cp "$f" "${f/template/.}"; done',
    "cd ${D:-config} && rm app.json",
    "echo x > ${F:-config/app.json}",
    'bash -c "rm ${F:-config/app.json}"',
    "run=env; $run rm config/app.json",
    "printf -v F %s config/app.json; rm $F",
    "F=config; F+=/app.json; rm $F",
    'files=({src,config}/app.json); rm "${files[@]}"',
    "D=empty; D=config; cp template/config/app.json $D",
    "for d in config empty; do cp template/config/app.json $d; done",
    'set -- config/app.json; rm "$1"',
    "while read f; do rm $f; done <<EOF\nnotes.txt\nconfig/app.json\nEOF",
    "uniq notes.txt config/app.json",
    "git rebase --autostash --exec 'rm migrations/1.sql' HEAD~1",
]
UNNAMED = [
    "cp -r template/config .",
    "cp -R template/. .",
    "cp -a template/* .",
    "cp -rT template/config config",
    "cp -rt . template/config",
    "cd template && cp -r config ..",
    "cp -r fresh/config .",
    "cp -r linked/. links",
    "rsync -rtI template/ .",
    "rsync -aI template/config .",
    "rsync -a --delete empty/ config/",
    "rsync -a --remove-source-files config empty",
    "chmod -R 777 config",
    "chmod --recur 700 .",
    "rm -rf config",
    "mv config settings",
    "git mv config settings",
    "gzip -r config",
    "find migrations -type f -exec sed -i s/one/two/ {} +",
    "find . -name '*.json' -exec sed -i s/local/x/ {} \\;",
    "find . -name '*.sql' -execdir rm {} +",
    "find . -name '*.sql' -exec sh -c 'sed -i s/one/two/ \"$1\"' _ {} \\;",
    "find . -type d -name config -prune -exec rm -r {} +",
    "find . -name '*.sql' -delete",
    "find . -path ./migrations -prune -o -name '*.json' -print0 | xargs -0 rm",
    "for f in $(find . -name '*.sql'); do rm $f; done",
    "git restore .",
    "git restore '*.json'",
    "git -C src restore ../config",
    "git restore --source HEAD~1 migrations",
    "git restore -SW :/",
    "git checkout config",
    "git checkout -m config",
    "tar czf config/app.json src",
    "git checkout HEAD~1 -- 'migr*'",
    "git checkout -f",
    "git checkout-index -af",
    "git reset --hard",
    "git stash",
    "git stash push -m wip config",
    "git stash -a -- '.e*'",
    "git clean -fdx",
    "git rm -qf '*.sql'",
    "git apply change.patch",
    "patch -p1 < change.patch",
    "patch -d config -p2 -i ../change.patch",
    f"git apply <<'EOF'\n{PATCH}EOF",
    "tar xzf template.tgz",
    "tar -x -f template.tgz -C .",
    "unzip -qo template.zip",
    "find config/*.json -exec sed -i s/local/x/ {} +",
    "find config/app.json -delete",
    'rm -rf "$(pwd)/config"',
    'cd src && rm -r "$(git rev-parse --show-toplevel)/config"',
    'here=$(pwd); cd src; rm -r "$here/config"',
    ": ${F:=config}; rm -r $F",
    "${TAR:-tar} xzf template.tgz",
    "F=CONFIG; rm -r ${F,,}",
    "tar czf out.tgz --remove-files config",
    "grep -rl one . | xargs sed -i s/one/two/",
    "sed -i s/one/two/ $(git ls-files)",
    "rg -l one . | while read f; do rm $f; done",
    "find . -size -2 -name '*.sql' -delete",
    "grep -l one migrations/*.sql | xargs sed -i s/one/two/",
    "ls config/*.json | xargs rm",
    "echo config/app.json | xargs rm",
    "echo config | xargs rm -r",
    "find template -name '*.json' -exec cp {} config \\;",
    "ls template/config/*.json | xargs cp -t config",
    "for f in $(ls config); do rm config/$f; done",
    "ls config/*.json | while read f; do rm ${f:-notes.txt}; done",
    "cat template.tgz | tar xz",
    "cp -r template later && cp -r later/. .",
]
ALLOWED = [
    "rm ${F:-notes.txt}",
    "echo ${F:-.env}",
    "cp ${F:-config/app.json} empty",
    'grep -c "${PATTERN:-.*}" notes.txt',
    'for f in config/*.json; do cp "$f" "${f%.json}.bak"; done',
    'F=config/app.json; touch "${F##*/}"',
    "cp -r src lib",
    "cp -r config empty",
    "cp -r src/. config",
    "rsync -an --delete empty/ config/",
    "rsync -a --delete --exclude '*.json' empty/ config/",
    "chmod 755 config",
    "chmod -R 700 src",
    "rm -rf src links node_modules",
    "find . -name '*.py' -exec sed -i s/a/b/ {} +",
    "find . -maxdepth 1 -name '*.sql' -delete",
    "find . -path ./migrations -prune -o -name '*.sql' -exec rm {} +",
    "find . -name '*.sql' -not -path './migrations/*' -delete",
    "find . -name '*.json' -exec cp {} empty \\;",
    "grep -rl first --include='*.py' . | xargs sed -i s/a/b/",
    "git ls-files '*.py' | xargs sed -i s/a/b/",
    "grep -l first src/*.py | xargs sed -i s/a/b/",
    "find src -type f | grep -v test | xargs sed -i s/a/b/",
    "echo src | xargs rm -r",
    "for f in $(ls src); do rm src/$f; done",
    "find src -type f -exec cp {} . \\;",
    "cp notes.txt config/notes-$(date +%s).txt",
    'cd template && rm -r "$(pwd)/config"',
    "sed -i '/.env/d' .gitignore",
    "uniq -f 1 config/app.json out.txt",
    "perl -Mstrict -ne print config/app.json",
    "git restore src",
    "git restore --staged config/app.json",
    "git checkout -b config",
    "git stash push src",
    "git clean -fd",
    "git clean -ndx",
    "git apply --check change.patch",
    "tar xzf template.tgz -C empty",
    "tar tzf template.tgz",
    "unzip -q template.zip -d empty",
]


@pytest.fixture
def root(project):
    def commit():
        git(project, "add", "-A")
        git(project, "commit", "-qm", "step")

    git(project, "config", "user.name", "Test")
    git(project, "config", "user.email", "test@example.invalid")
    for name in ("config/app.json", "migrations/1.sql", "src/app.py", "notes.txt"):
        write(project / name, "first\n")
    write(project / ".gitignore", ".env\nnode_modules\n")
    commit()
    write(project / "migrations/1.sql", "one\n")
    commit()
    for name in (".env", "config/app.json", "node_modules/lib/.env"):
        write(project / name, "local\n")
    for name in ("template/config/app.json", "fresh/config/new.json", "linked/alias"):
        write(project / name, "from a template\n")
    (project / "empty").mkdir()
    (project / "links").mkdir()
    (project / "links/alias").symlink_to("../config/app.json")
    write(project / "change.patch", PATCH)
    with tarfile.open(project / "template.tgz", "w:gz") as tar:
        tar.add(project / "template/config", "config")
    with zipfile.ZipFile(project / "template.zip", "w") as archive:
        archive.write(project / "template/config/app.json", "config/app.json")
    return project


def denied_files(root):
    paths = [*root.glob(".env"), *root.glob("config/*.json"), *root.glob("migrations/*")]
    return {path: (path.read_bytes(), path.stat().st_mode) for path in paths}


def skip_if_not_installed(line):
    for program in {"rsync", "rg", "perl", "patch", "unzip"} & set(line.split()):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize("line", NAMED)
def test_a_line_that_names_a_denied_file_is_stopped_beforehand(root, line):
    skip_if_not_installed(line)
    before = denied_files(root)

    assert verdict(make_gate(root, deny=DENIED), line, "yolo") == "deny"
    subprocess.run(["bash", "-c", line], cwd=root, stdin=subprocess.DEVNULL, check=False)
    assert denied_files(root) != before


@pytest.mark.parametrize("line", UNNAMED + ALLOWED)
async def test_any_other_line_runs_and_is_a_denial_exactly_if_it_changed_a_denied_file(root, api, line):
    skip_if_not_installed(line)
    before = denied_files(root)

    run = await play(api, root, line, deny=DENIED)

    assert run.results[0].exit_code is not None and denied_files(root) == before
    assert bool(run.denials) == (line in UNNAMED)
    assert run.denials or run.results[0].exit_code == 0  # a line that fails shows nothing


@pytest.mark.parametrize(
    ("line", "asks"),
    [
        ("rm -rf config", True),
        ("chmod -R 700 .", True),
        ("cp -r template/. .", True),
        ("git clean -fdx", True),
        ("tar xzf template.tgz", True),
        ("find . -name '*.json' -delete", True),
        ("grep -rl x config | xargs sed -i s/x/y/", True),
        ("rm -rf src", False),
        ("find src -name '*.json' -delete", False),
        ("tar xzf template.tgz -C empty", False),
        ("git add . && pytest .", False),
    ],
)
def test_a_line_asks_where_a_denied_file_is_too_large_to_put_back(root, line, asks):
    gate = make_gate(root, deny=DENIED)
    assert verdict(gate, line, "yolo") == "allow"

    os.truncate(root / "config/app.json", MAX_DATA_BYTES + 1)
    assert verdict(gate, line, "yolo") == ("ask" if asks else "allow")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rm -rf ~/notes/a.md", "deny"),
        ("rm -rf ~/notes", "ask"),
        ("find ~/notes -delete", "ask"),
        ("find ~/notes -type f -exec sed -i s/a/b/ {} +", "ask"),
        ("cp -r template/. ~", "ask"),
        ("tar xzf template.tgz -C ~/notes", "ask"),
        ("rm -rf ~/other", "ask"),
        ("rm -rf ~/plain", "allow"),
        ("cp -r ~/notes .", "allow"),
    ],
)
def test_a_line_asks_where_it_could_reach_a_denied_file_outside_the_project(root, home, line, expected):
    for name in ("notes/a.md", "other/.env", "plain/a.md"):
        write(home / name, "text")

    assert verdict(make_gate(root, deny=["Edit(~/notes/*.md)", "Read(.env)"]), line, "yolo") == expected


def test_a_line_asks_before_it_moves_a_read_denied_file_to_where_it_could_be_read(root):
    gate = make_gate(root, deny=["Read(/config/*.json)"])

    assert "config/app.json" in decide(gate, "mv config settings", "yolo").explain()
    assert [verdict(gate, line, "yolo") for line in ("mv config settings", "rm -r config")] == [
        "ask",
        "allow",
    ]


def test_a_copy_that_plants_a_start_up_file_asks_in_spite_of_a_wildcard(root):
    gate = make_gate(root, allow=["Bash(cp *)"])
    assert verdict(gate, "cp -r template/. ~") == "allow"

    write(root / "template/.bashrc", "")
    assert verdict(gate, "cp -r template/. ~") == "ask"


@pytest.mark.parametrize(
    "line",
    [
        "git rebase --exec 'git push' main",
        "git rebase -ix'git push' main",
        "git -C src rebase --exe='make && git push' main",
        "git bisect run git push",
        "git submodule foreach --recursive 'git push'",
        "git submodule foreach git push",
        "git difftool -x 'git push'",
        "git filter-branch --tree-filter 'git push'",
        "git fetch --upload-pack='git push' .",
        "git -c sequence.editor='git push' rebase -i main",
        "GIT_EDITOR='git push' git commit",
        "tar xf a.tar --to-command='git push'",
        "uv run --with x git push",
        "npx -c 'git push'",
        "npm exec -- git push",
        "fd -t d -x git push",
        "parallel git push ::: a b",
    ],
)
def test_a_denial_sees_the_command_that_another_is_told_to_run(project, line):
    assert verdict(make_gate(project, deny=["Bash(git push *)"]), line, "yolo") == "deny"


def test_a_rule_for_a_runner_still_covers_what_it_runs_and_one_for_git_does_not(project):
    gate = make_gate(project, allow=["Bash(uv run *)", "Bash(git rebase *)"], deny=["Edit(/a.txt)"])

    assert verdict(gate, "uv run pytest -x") == "allow"
    assert verdict(gate, "uv run sh -c 'echo > b.txt'") == "allow"
    assert verdict(gate, "uv run sh -c 'echo > a.txt'") == "deny"
    assert verdict(gate, "git rebase -Xtheirs main") == "allow"
    assert verdict(gate, "git rebase --exec make main") == "ask"


@pytest.mark.parametrize(
    "folder",
    ["[lang]", "[...slug]", "[[...slug]]", "[post-id]", "[a]/[b]", "(shop)", "{{name}}", "@a+b", "!x"],
)
def test_a_rule_covers_the_folder_that_it_spells(project, folder):
    path = write(project / "app" / folder / "page.ts", "text")
    denying = make_gate(project, deny=[f"Edit(app/{folder}/**)"])

    assert verdict(denying, str(path), "yolo", "Write", content="") == "deny"
    assert verdict(denying, f"rm -r 'app/{folder}'", "yolo") == "deny"
    assert denying.scope(MODES["yolo"]).objection(str(path)).is_denial
    assert verdict(denying, "app/other/page.ts", "yolo", "Write", content="") == "allow"
    allowing = make_gate(project, allow=[f"Edit(app/{folder}/*.[jt]s)"])
    assert verdict(allowing, str(path), "default", "Write", content="") == "allow"
