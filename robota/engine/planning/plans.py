"""What the user can do with a plan: keep it, edit it and have it carried out."""

from robota.core.errors import UsageError
from robota.core.events import ChecklistChanged
from robota.core.messages import Checklist, Plan, Reply, Todo
from robota.engine.events import Events
from robota.engine.planning.steps import steps_after_edit, steps_in
from robota.sessions.session import Session
from robota.sessions.state import State


def current(state: State) -> Plan:
    if state.plan is None:
        raise UsageError("There is no plan yet. Switch with /plan, then describe the task.")
    return state.plan


def editable(plan: Plan) -> str:
    """The text to edit. Steps that cannot be read back from it are listed below it."""
    found = steps_after_edit(text := plan.markdown(), plan)
    return text if len(found) == len(plan.steps) else plan.with_steps


def save(log: Session, events: Events, text: str | None = None) -> Plan:
    """Store `text`, the user's edit. Without it, keep the plan, or adopt the steps of the last reply."""
    plan, done = log.state.plan, [todo for todo in log.state.todos if todo.status == "completed"]
    if text is not None and plan:
        plan = Plan(text, steps_after_edit(text, Plan(editable(plan), plan.steps)), edited=True)
    elif plan is None:
        replies = [item.shown_text for item in log.state.conversation.messages if isinstance(item, Reply)]
        text = "".join(replies[-1:])
        plan = Plan(text, steps_in(text))
    if not plan.steps:
        raise UsageError("There is no plan to save: a plan needs numbered steps, or a heading for each.")
    if plan is not log.state.plan:
        keep(log, events, plan)
        if plan.edited and done:
            finished = {todo.content: todo for todo in done}
            keep(log, events, Checklist(tuple(finished.get(step, Todo(step)) for step in plan.steps)))
    log.save()
    return plan


def keep(log: Session, events: Events, entry: Plan | Checklist) -> None:
    log.add(entry)
    events.emit(ChecklistChanged(log.state.todos))


def kickoff(state: State) -> str:
    """The prompt that starts the work."""
    current(state)  # raises if there is no plan
    todos = enumerate(state.todos, 1)
    remaining = [f"{number}. {todo.content}" for number, todo in todos if todo.status != "completed"]
    if not remaining:
        raise UsageError("Every step of the plan is done.")
    return "\n".join(["Carry out the plan. These steps remain:", *remaining])
