"""`robota permissions`. Nothing here runs a call, and every verdict comes from the engine's own gate."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from robota.cli import options
from robota.cli.common import print_table, settings_from, trust_notices, working_directory
from robota.core.decisions import Decision
from robota.core.errors import ToolError, UsageError
from robota.core.mcp_names import server_of
from robota.frontends.stderr import warn
from robota.policy.check import Judge
from robota.policy.examples import failed_examples, parse_call, refusal
from robota.settings.hooks import Hook
from robota.settings.layers import LOCAL, SHARED, find_root
from robota.settings.resolved import Settings
from robota.settings.switch import unread_notices
from robota.system.paths import shorten
from robota.system.text import clip, count, decode, show_controls

app = options.new_group("See what your permission rules do, and improve them. Nothing is run.")
with_gate_options = options.with_options(options.GATE)
with_all_layers = options.with_options(options.GATE, options.LAYER)

_NO_HISTORY = "This project has no recorded tool calls yet. Come back after a session or two."
_WIDEST_CALL = 200


@app.command()
@with_all_layers
def check(
    ctx: Context,
    tool: Annotated[str | None, Argument(help="A tool, such as Bash, Read or Edit.")] = None,
    argument: Annotated[str | None, Argument(help="The command, path or pattern, in quotes.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    calls: Annotated[
        str | None,
        Option(metavar="FILE", help='Judge JSON lines of {"tool", "input"} or {"command"}; - is stdin.'),
    ] = None,
) -> None:
    """Show the verdict on a call, part by part, with its cause."""
    if calls is not None and tool is None:
        return _check_lines(_judge(settings_from(ctx.params)), calls)
    if tool and server_of(tool):  # no rule looks at its arguments
        argument = argument or ""
    if calls is not None or tool is None or argument is None:
        raise UsageError("Give a tool and its argument, as in `check Bash 'npm test'`, or --calls FILE.")
    judge = _judge(settings_from(ctx.params))
    warn(filter(None, [judge.unknown_tool(tool)]))
    hooks = []
    try:
        decision = judge.as_connected(tool, argument, judge.decide(tool, argument, judge.mode))
        hooks = judge.hooks(tool, argument, decision.verdict)
    except ToolError as error:
        decision = refusal(argument, error)
    if as_json:
        return print(json.dumps(_as_json(judge, decision, hooks)))
    print(f"{decision.verdict} in {judge.mode.name} mode")
    _table(("", str(part.verdict), part.subject, part.cause) for part in decision.parts)
    if hooks:
        print("These hooks would be consulted, and were not run:")
        _table(("", hook.event, hook.line, hook.source, hook.fault) for hook in hooks)
    return None


def _as_json(judge: Judge, decision: Decision, hooks: list[Hook]) -> dict[str, object]:
    listed = [{"event": hook.event, "command": hook.line, "source": hook.source} for hook in hooks]
    return decision.to_json() | ({"hooks": listed} if judge.settings.hooks else {})


def _check_lines(judge: Judge, name: str) -> None:
    for number, line in enumerate(_lines(name), 1):
        if not line.strip():
            continue
        try:
            call = parse_call(line)
            decision = judge.as_connected(*call, judge.decide(*call, judge.mode))
            answer = _as_json(judge, decision, judge.hooks(*call, decision.verdict))
        except (ToolError, UsageError) as error:
            answer = refusal(f"line {number}", error).to_json() | {"error": str(error)}
        print(json.dumps(answer), flush=True)


def _lines(name: str) -> Iterator[str]:
    if name == "-":  # line by line, so that another program can hold a conversation
        return (line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer)
    try:
        return iter(decode(Path(name).expanduser().read_bytes()).split("\n"))
    except OSError as error:
        raise UsageError(f"--calls {name}: {error.strerror}. Give a file of JSON lines, or -.") from None


@app.command("list")
@with_all_layers
def list_rules(ctx: Context) -> None:
    """Show every rule in force, and where it came from."""
    judge = _judge(settings_from(ctx.params))
    settings, mode = judge.settings, judge.mode
    order = ("deny", "ask", "allow", "approved")
    rules = sorted(judge.gate.rules(mode), key=lambda rule: order.index(rule.kind))
    if rules:
        _table([("KIND", "RULE", "SOURCE"), *((rule.kind, rule.text, rule.source) for rule in rules)])
        print()
    print(f"{'Where no rule matches,' if rules else 'No rules are in force, so'} {mode.name} mode decides.")
    in_force = {rule.text for rule in rules}
    granting = (*settings.permissions.allow, *settings.permissions.approved)
    aside = [rule.text for rule in granting if rule.text.strip() not in in_force]
    if aside and (mode.strict or mode.read_only):
        print(_line(f"It sets aside: {', '.join(aside)}"))
    for path in settings.permissions.additional_directories:
        print(_line(f"The workspace also holds {path}"))


@app.command()
@with_all_layers
def lint(ctx: Context) -> None:
    """Find mistakes in the rules, and run permissions.tests. Exits 1 on an error or a failed example."""
    from robota.policy.lint import lint, without_malformed

    settings = settings_from(ctx.params)
    if settings.untrusted:  # as in a fresh checkout in CI
        warn(["This project's settings are not trusted yet. They are checked as if they were."])
        settings = settings_from(ctx.params | {"trust": True})
    warn(settings.notices)
    failures = list(failed_examples(without_malformed(settings)))
    findings = [*lint(settings), *failures]
    for finding in findings:
        print(_line(f"{finding.level}: {finding.subject} in {finding.source}"))
        print(f"  {_line(finding.problem)}\n  Fix: {_line(finding.fix)}\n")
    errors = sum(finding.level == "error" for finding in findings)
    examples = len(settings.permissions.tests)
    passed = f" {examples - len(failures)} of {count(examples, 'example')} passed." if examples else ""
    print(f"{count(errors, 'error')}, {count(len(findings) - errors, 'warning')}.{passed}")
    raise Exit(1 if errors else 0)


@app.command()
@with_gate_options
def replay(
    ctx: Context,
    candidate: Annotated[
        Path | None,
        Option("--settings", metavar="CANDIDATE", help="A file to try in place of .robota/settings.json."),
    ] = None,
) -> None:
    """Judge past sessions again, and show what would change."""
    from robota.policy.candidate import with_candidate
    from robota.policy.replay import changes, past_calls

    settings = settings_from(ctx.params)
    settings = _judge(with_candidate(settings, candidate) if candidate else settings).settings
    if not (calls := past_calls(settings, warn)):
        return print(_NO_HISTORY)
    changed = changes(settings, calls)
    for before, after in sorted({(change.before, change.after.verdict) for change in changed}):
        group = Counter({c: n for c, n in changed.items() if (c.before, c.after.verdict) == (before, after)})
        print(f"{before} -> {after}: {count(group.total(), 'call')}")
        _table(("", f"{n}x", _short(change.call), _why(change.after)) for change, n in group.most_common())
        print()
    sessions = count(len({call.session for call in calls}), "session")
    rules = _line(str(candidate)) if candidate else "today's rules"
    number = changed.total() or "none"
    return print(f"Of {count(len(calls), 'call')} in {sessions}, {number} would change under {rules}.")


@app.command()
@with_gate_options
def suggest(
    ctx: Context, limit: Annotated[int, Option(min=1, metavar="N", help="Most suggestions to show.")] = 5
) -> None:
    """Show the narrow rules that would have spared the most prompts."""
    from robota.policy.replay import past_calls, prompts
    from robota.policy.suggest import suggest

    settings = _judge(settings_from(ctx.params)).settings
    if not (calls := past_calls(settings, warn)):
        return print(_NO_HISTORY)
    asked = list(prompts(settings, calls))
    if not (found := suggest(settings, asked, limit)):
        return print(
            f"Nothing to suggest: of {count(len(asked), 'prompt')}, no safe rule would spare two more."
        )
    rows = ((str(len(each.spared)), ", ".join(each.rules), _short(each.spared[0].text)) for each in found)
    _table([("PROMPTS", "RULE", "FOR EXAMPLE"), *rows])
    spared = sum(len(each.spared) for each in found)
    print(f"\nThat is {spared:,} of {count(len(asked), 'prompt')}. To adopt them, put this under permissions")
    print("in .robota/settings.local.json, and run `robota trust`:")
    return print(f'  "approved": {json.dumps([rule for each in found for rule in each.rules])}')


@app.command("import")
def import_rules(
    file: Annotated[
        Path | None, Argument(help="By default, the project's .claude/settings.json and settings.local.json.")
    ] = None,
    shared: Annotated[
        bool, Option("--shared", help=f"Write to {SHARED}, for the team, and leave personal rules out.")
    ] = False,
) -> None:
    """Take over Claude Code's rules, into .robota/settings.local.json."""
    from robota.policy.claude import claude_files, plan_import
    from robota.settings.save import add_rules

    root = find_root(working_directory())
    paths = [file.expanduser().absolute()] if file else claude_files(root, personal=not shared)
    if file and not paths[0].exists():
        raise UsageError(f"There is no file {file}. Name one of Claude Code's settings files.")
    if not paths:
        raise UsageError(
            f"{root} has no .claude/settings.json{'' if shared else ' or settings.local.json'}. "
            "Name a file, as in `robota permissions import ~/.claude/settings.json`."
        )
    target = SHARED if shared else LOCAL
    translation = plan_import(paths)
    new = add_rules(root, translation.lists, target)
    _section(f"Added to {target}:", [(name, item) for name, items in new.items() for item in items])
    _section("Rewritten, to keep their meaning:", translation.rewritten if new else ())
    _section("Left out:", translation.left_out)
    added = sum(map(len, new.values()))
    known = sum(len(set(items)) for items in translation.lists.values()) - added
    sources = _line(" and ".join(shorten(path, root) for path in paths))
    left_out = len(set(translation.left_out))
    print(f"From {sources}: {added} added, {known} already there, {left_out} left out.")
    if new:
        print("Next, `robota permissions lint` shows any that allow more than they seem to.")


def _judge(settings: Settings) -> Judge:
    judge = Judge(settings)
    warn([*settings.notices, *judge.gate.notices, *trust_notices(settings), *unread_notices(settings)])
    return judge


def _why(decision: Decision) -> str:
    return decision.deciding_parts[0].cause if len(decision.parts) == 1 else _short(decision.explain())


def _section(title: str, rows: Iterable[tuple[str, str]]) -> None:
    if unique := dict.fromkeys(rows):
        print(title)
        _table(("", *row) for row in unique)
        print()


def _table(rows: Iterable[Iterable[str]]) -> None:
    print_table(map(_line, row) for row in rows)


def _line(text: str) -> str:
    """Rules and calls are shown to be judged, so nothing in them may stay invisible."""
    return show_controls(text).replace("\n", "\\n")


def _short(text: str) -> str:
    return clip(text, _WIDEST_CALL)
