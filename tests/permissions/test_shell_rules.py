import os

import pytest

from tests.permissions.scene import decide, furnish, make_gate, verdict
from tests.support import git, write

YOLO = "bypassPermissions"


@pytest.fixture
def root(project):
    return furnish(project)


def wrong(gate, mode, expected, lines):
    """The lines, given one to a row with ⏎ for a line break, that get another verdict."""
    rows = [row.strip().replace("⏎", "\n") for row in lines.strip().split("\n")]
    return {row: found for row in rows if (found := verdict(gate, row, mode)) != expected}


def test_a_denial_sees_a_command_wherever_and_however_it_is_written(root):
    gate = make_gate(root, deny=["Bash(git push *)"])
    lines = r"""
        gi\⏎t pu''sh
        ls⏎\git push
        $'\x67it' "push"
        {git,push}
        GIT push
        git -c a=b --git-dir .git -p push
        echo `echo \`git push\``
        echo ${x:-`git push`}
        echo "${x:-$(git push)}"
        echo $((1 + $(git push)))
        cat <<E⏎`git push`⏎E
        cat <<-E | head⏎  $(git push)⏎E
        cat <<E⏎x⏎E\⏎⏎git push⏎E
        diff <(git push) x
        x=(a $(git push))
        [[ -n $(git push) ]]
        case a in a) git push;; esac
        until git push; do :; done
        f() { git push; }
        time { git push; }
        ! git push
        >&-git push
        sudo -Eu me env -u A B=1 nice -n 5 timeout -s KILL 5 nohup git push
        env -S 'git push'
        xargs -I{} -n1 git push {}
        find . -execdir git push \;
        bash -o pipefail -ec 'cd src; sh -c "git push"'
        eval git "push"
        trap 'git push' EXIT
        bash <<E⏎git push⏎E
        sh -s <<< 'git push'
        cat <<'E' | bash⏎git push⏎E
        echo git push | sh
        flock lock -c 'git push'
        watch -n 1 git push
        verb=push; git $verb
        git push⏎echo 'unclosed
        echo $[1] && git push
        bash -c "'"; git push
    """
    assert wrong(gate, YOLO, "deny", lines) == {}


def test_what_a_denial_cannot_read_is_asked_about(root):
    gate = make_gate(root, allow=["Bash"], deny=["Bash(git push *)"])
    lines = r"""
        $(echo git) push
        /usr/bin/gi? push
        git "$(cat verb)"
        echo push | xargs git
        eval "$SCRIPT"
        bash -c "$(cat x)"
        cat x | bash
        source <(cat x)
        git -c alias.p=push p
        alias p='git push'
        x='a[$(git push)]'; echo $((x))
        echo ${x@P}
        coproc git push
    """
    assert wrong(gate, YOLO, "ask", lines) == {}


def test_a_denial_leaves_everyday_lines_alone(root):
    gate = make_gate(root, deny=["Bash(git push *)", "Bash(rm -rf *)", "Read(.env)"])
    lines = r"""
        ls # git push
        git log --grep push
        git stash push
        command -v git push
        git commit -m "stop reading .env"
        echo .env >> .gitignore
        grep .env notes.txt
        cat *env*.txt d*/*
        rm -- -rf
        for f in *.txt; do rm "$f"; i=$((i + 1)); done
        bash script.sh
        if [[ $a =~ ^(x|y)$ && -f b ]]; then echo "${a%.*}"; fi
    """
    assert wrong(gate, YOLO, "allow", lines) == {}


@pytest.mark.parametrize(
    ("rule", "stopped", "passed"),
    [
        ("rm -rf *", "rm --rec --forc x", "rm -r x"),
        ("rm -rf /", "rm -fvr x /", "rm -rf /tmp/x"),
        ("rm -rf:*", "rm x -Rf", "rm -f x"),
        ("git push --force *", "git push origin +main", "git push --force-with-lease"),
        ("git push -f*", "git push origin --force", "git push origin"),
        ("git push", "git -C src push", "git push origin"),
        ("git commit --no-verify *", "git commit -anm x", "git commit -m 'no -n'"),
        ("git branch -D *", "git branch --delete --force x", "git branch -d x"),
        ("kubectl delete *", "kubectl -n prod delete pod x", "kubectl get delete"),
        ("fetch -X POST *", "fetch page -XPOST", "fetch page -X GET"),
        ("find * -delete", "find . -delete -print", "find . -depth -ls -name x"),
        ("make * | bash", "make x|tee y|sudo /bin/bash -s", "make x; bash y"),
        ("git -c *", "git -P -c a=b log", "git switch -c topic"),
        ("rm -rf ~", "rm -fr $HOME", "rm -rf ~/x"),
        ("git checkout -- *", "git checkout HEAD -- a", "git checkout main"),
        ("git checkout -- .", "git checkout ./", "git checkout .gitignore"),
        ("rm -rf ~", "rm -rf ~/", "rm -rf ./"),
        ("rm -rf dist/", "rm -rf ./dist", "rm -rf dist/x"),
        ("docker compose down -v *", "docker compose -f x.yml down --volumes", "docker compose run down -v"),
        ("gh pr merge *", "gh pr -R a/b merge 1", "gh pr list -S merge"),
        ("git commit -n *", 'git commit -nm"fix it"', 'git commit -m"fine"'),
        ("git commit -n *", "git commit -m x -n", "git commit -am -n"),
        ("sed -i *", "sed -e s/a/b/ -i x", "sed -e's/i/j/' x"),
        ("kill -9 *", "kill 1 -9", "kill -19 1"),
        ("sudo *", "env sudo ls", "echo sudo"),
    ],
)
def test_a_denial_matches_flags_by_meaning(root, rule, stopped, passed):
    gate = make_gate(root, deny=[f"Bash({rule})"])
    assert (verdict(gate, stopped, YOLO), verdict(gate, passed, YOLO)) == ("deny", "allow")


def test_path_denials_reach_the_shell(root):
    gate = make_gate(root, deny=["Read(.env)", "Read(secrets/**)", "Edit(/docs/guide.md)"])
    lines = r"""
        cat .e*
        cat .{env,x}
        cat .[[:alpha:]]nv
        cat s*/k?y.txt
        cat link-to-env
        cat $PWD/.env
        f=.env; cat "$f"
        for f in secrets/*; do cat $f; done
        source .env
        tool --config=.env
        git show HEAD:.env
        git -C secrets log
        echo $(<.env)
        echo .env | xargs cat
        (cd src); cat secrets/key.txt
        cd missing; cat secrets/key.txt
        env -C src cat ../secrets/key.txt
        sed -ni p docs/guide.md
        mv docs elsewhere
        cp src/guide.md docs
        cp -t docs src/guide.md
        dd of=docs/guide.md
        cd docs && echo x | tee -a guide.md
        { echo x; } >& docs/guide.md
    """
    assert wrong(gate, YOLO, "deny", lines) == {}
    assert wrong(gate, YOLO, "allow", "cp docs/guide.md copy.md\nsed -n p docs/guide.md") == {}
    assert verdict(gate, "cat key.txt", YOLO, workingDirectory="secrets") == "deny"
    assert verdict(gate, "echo x > $(cat name)", YOLO) == "ask"


def test_a_read_denial_stops_files_and_not_words_that_only_resemble_them(root):
    gate = make_gate(root, deny=["Read(*token*)", "Read(.env*)", "Read(.venv/**)", "Read(~/.ssh/**)"])
    write(root / "token", "x")
    words = """
        git checkout -b fix/token-refresh
        npm install jsonwebtoken
        go test -run TestToken ./...
        sed -i s/token/x/ notes.txt
        .venv/bin/pytest
        tar czf x.tgz --exclude=.env --exclude token src
    """
    files = """
        base64 token
        cat absent-token
        base64 src/absent-token
        base64 .env.absent
        base64 ~/.ssh/absent
        touch absent-token
        tar czf x.tgz --exclude x .env
        tar czf x.tgz --exclude-from=.env src
    """
    assert wrong(gate, YOLO, "allow", words) == {}
    assert wrong(gate, YOLO, "deny", files) == {}
    assert verdict(make_gate(root, allow=["Bash(rsync *)"]), "rsync -a --exclude .git src/ docs/") == "allow"


def test_a_wildcard_covers_the_command_and_nothing_smuggled_with_it(root):
    programs = [
        "make",
        "git",
        "find",
        "xargs",
        "export",
        "cp",
        "sudo apt",
        "A=1 tool",
        "./run.sh",
        "~/bin/tool",
    ]
    gate = make_gate(root, allow=[f"Bash({program} *)" for program in programs])
    covered = r"""
        time nice -n 5 timeout -k 1 5s make
        export CI=1 && make
        cd src; cd ../docs; make
        for f in a b; do make $f; done
        make <<E⏎text⏎E
        make < notes.txt >&2
        find . -exec make {} \;
        sudo apt update
        git --version
        A=1 tool x
        ./run.sh x
        ~/bin/tool x > /dev/stderr
    """
    uncovered = r"""
        cd src
        cd && make
        cd - && make
        cd link-outside && make
        cd $X && make
        make; cd src; cd ..; make
        for i in 1 2; do make; cd ..; done
        PATH=.; make
        export PATH=.; make
        for PATH in .; do make; done
        make ${PATH:=.}
        make $((x))
        LANG=../x make
        make() { true; }; make
        "make x"
        ./timeout 5 make
        command time -o out make
        git -C .. status
        git --exec-path=. status
        git $X
        find . -exec rm {} +
        xargs rm
        sudo rm x
        A=2 tool x
        make < ../beside/x
        cp notes.txt .git/hooks/pre-commit
        make 'unclosed
    """
    assert wrong(gate, "default", "allow", covered) == {}
    assert wrong(gate, "default", "ask", uncovered) == {}
    assert verdict(gate, "make", workingDirectory="../beside") == "ask"


def test_an_exact_rule_covers_its_whole_line_and_the_bare_tool_spares_protected_paths(root):
    gate = make_gate(root, allow=["Bash(make a && make b > log)", r"Bash(rm \*.o)"])
    assert wrong(gate, "default", "allow", "make a && make b > log\nrm *.o") == {}
    assert wrong(gate, "default", "ask", "make a\nrm a.o\nrm -r src *.o") == {}
    gate = make_gate(root, allow=["Bash"])
    assert wrong(gate, "default", "allow", "PATH=. x > log\necho 'unclosed") == {}
    assert wrong(gate, "default", "ask", "echo > .robota/settings.json\nrm -rf .git\nmv x .claude") == {}


def test_the_decision_names_only_the_uncovered_part_with_its_cause(root):
    gate = make_gate(root, allow=["Bash(make *)"], deny=["Bash(rm *)"])
    assert decide(gate, "make && tool x").explain() == "`tool x`: no rule covers it, so default mode asks"
    assert (
        decide(gate, "rm x; make").explain()
        == "`rm x`: matches deny rule Bash(rm *) in .robota/settings.json"
    )


def test_readonly_takes_reading_forms_and_fails_closed(root):
    gate = make_gate(root)
    reading = r"""
        grep -rnA3 --include='*.py' -e /etc/x src
        sed -n '/^def /,/^$/{s/a/b/g;p}' src/app.py
        head -5 notes.txt src/*.py
        git -C src --no-pager log -3 --format=%h -- app.py
        git branch --list 'a*'
        git stash list
        test -f notes.txt && echo yes
        jq -r .a.env notes.txt
        sleep 1; nproc
    """
    write(root / "docs/--output=x", "")
    write(root / "bare/HEAD", "ref: refs/heads/main")
    other = r"""
        sed -n '1e ls' notes.txt
        sed 's/a/b/e' notes.txt
        sed -n '1r /etc/hostname' notes.txt
        sed 's/[/]/g;s/w x/' notes.txt
        sed 'w out' -e p
        sort --compress-program=x notes.txt
        cd docs && sort *
        tree -Lo 1 out
        printf -v PATH .
        date -s now
        jq -n env
        grep -f /etc/hostname notes.txt
        grep -R x .
        cat link-outside/../x
        cat ~/x
        cat /proc/self/cwd/notes.txt
        echo x < notes.txt > /dev/stdin
        echo /etc/*
        find / -name x
        find . -fprint x
        git tag v1
        git reflog expire --all
        git remote add a b
        git grep -Ovi x
        git diff --ext-diff
        git -C bare status
        PAGER=x git log
        ./ls
    """
    assert wrong(gate, "review", "allow", reading) == {}
    assert wrong(gate, "review", "deny", other) == {}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sort -o x notes.txt", "Bash(@readonly) does not cover these arguments"),
        ("git branch topic", "Bash(@readonly) does not cover these arguments"),
        ("cat $name", "Bash(@readonly) does not cover a computed argument"),
        ("ls link-outside", "beside, which is outside the workspace"),
        ("grep -r x .", "could reach a restricted or outside file"),
        ("git push", "no rule covers it"),
        ("make $target", "no rule covers it"),
    ],
)
def test_readonly_says_why_it_leaves_a_reader_uncovered(root, command, cause):
    assert cause in decide(make_gate(root, deny=["Read(.env)"]), command, "review").explain()


def test_readonly_git_shows_no_contents_once_a_denied_file_is_tracked(root):
    gate = make_gate(root, allow=["Bash(@readonly)"], deny=["Read(secrets/**)"])
    contents = "git diff\ngit show\ngit grep x\ngit log -p\ngit diff --stat -p\ncd src && git diff"
    assert wrong(gate, "default", "allow", contents) == {}
    git(root, "add", "secrets")
    assert wrong(gate, "default", "ask", contents + "\ngit grep x HEAD:.") == {}
    assert wrong(gate, "default", "allow", "git log\ngit diff --stat\ngit diff -- src\ngit show HEAD:a") == {}


def test_judging_a_command_never_runs_a_git_that_the_project_supplies(root, monkeypatch):
    write(root / "git", "#!/bin/sh\n: > ran\n").chmod(0o755)
    monkeypatch.setenv("PATH", f".{os.pathsep}{os.environ['PATH']}")
    gate = make_gate(root, allow=["Bash(@readonly)"], deny=["Read(.env)"])

    assert wrong(gate, "default", "allow", "git diff") == {}
    assert not (root / "ran").exists()
