"""`forget`: makes tasks run again. A trial is set aside, and not deleted."""

from panebench.commands.call import Call
from panebench.commands.choosing import chosen_by, is_filtered, request_of
from panebench.engine.project import Project
from panebench.engine.stock import Forgetting
from panebench.errors import UsageError
from panebench.plan.plan import Plan, make_plan
from panebench.plan.trial import attempt_key
from panebench.results.lookup import AttemptIndex
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.text import counted, one_line


def main(call: Call, project: Project) -> int:
    forgetting = Forgetting(project, call.doit_flags)
    names_some = bool(call.operands) or is_filtered(call)
    if forgetting.needs_names and not names_some:
        raise UsageError("name the tasks to forget, or give --all.")
    chosen = chosen_by(call, project, by_default=not forgetting.everything, follows=forgetting.follows)
    plan = make_plan(request_of(call, chosen), strict=False) if chosen.specs else None
    forgetting.forget(chosen, is_all=forgetting.everything and not names_some)
    if plan:
        _set_aside(plan, Store(call.results), every_repeat=call.repeats is None)
    return 0


def _set_aside(plan: Plan, store: Store, *, every_repeat: bool) -> None:
    """A part of the key that we cannot tell matches anything."""
    wanted: dict[str, list[dict[str, str]]] = {}
    for trial in plan.trials:
        parts = {"params": "", "server": ""} | trial.known_parts
        if every_repeat and trial.task.id not in plan.request.narrowed:
            del parts["repeat"]
        wanted.setdefault(trial.task.id, []).append(parts)
    rows = [row for row in store.rows() if row.id in wanted]
    found = [row for row in rows if any(_fits(row, parts) for parts in wanted[row.id])]
    found += _attempts_of(plan, store, found, every_repeat=every_repeat)
    for row in found:
        store.set_aside(row.key, "forced")
    print(f"Set {counted(len(found), 'trial')} aside, for the next run to make anew.")
    if rows and not found:
        sides = ", ".join(sorted({f"--agent {row.agent} --model {row.model}" for row in rows}))
        print(one_line(f"Give forget the flags of the run. The store has these tasks for: {sides}."))


def _attempts_of(plan: Plan, store: Store, found: list[Row], *, every_repeat: bool) -> list[Row]:
    """The trials whose checks have been edited since. They would be regraded, and not made anew."""
    attempts, known = AttemptIndex(store), {row.trial for row in found}
    keys: dict[str, None] = {}
    for trial in plan.trials:
        key = attempt_key(trial)
        for draw, pointer in attempts.family(key.family).items() if key else ():
            is_meant = (key and draw == key.draw) or (
                every_repeat and trial.task.id not in plan.request.narrowed
            )
            if is_meant and pointer.trial not in known:
                keys[pointer.key] = None
    return list(filter(None, map(store.reusable, keys)))


def _fits(row: Row, parts: dict[str, str]) -> bool:
    return all(row.parts.get(name, "") == value for name, value in parts.items())
