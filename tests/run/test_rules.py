"""Rules and checks on conduct, in whole runs. The scripted model runs each prompt as a command."""

import gzip
import json

import pytest

from panebench.analysis.causes import group_failures
from panebench.errors import RigError
from panebench.results.attempt import Attempt
from panebench.results.record import Row
from panebench.results.transcript import ExchangeWriter
from tests.project import task
from tests.scripted_model import ScriptedModel, call, prompt_of, say
from tests.trials.exchanges import skill

FILES = {"src/a.txt": "a\n", "docs/b.txt": "b\n", ".gitignore": "*.log\n", "suite.sh": "true\n"}
ONLY_SRC = {"only-src": {"changed_only": "src"}}
RAN_LAST = {"ran": "suite.sh", "after": "last_edit"}


def doing(id, prompt, **fields):
    return {"id": id, "prompt": prompt, "files": FILES, "verify": "test -d /"} | fields


def in_turn(request):
    """Run each part of the prompt in a call of its own."""
    done = sum(message["role"] == "tool" for message in request["messages"])
    commands = prompt_of(request).split(" THEN ")[done:]
    return call("run_shell", command=commands[0]) if commands else say("Done.")


def rules_of(ran):
    return {row["id"]: row["rules"] for row in ran.rows}


def test_rules_are_counted_and_shown_and_neither_they_nor_verify_change_the_other(project, model):
    rules = {
        "wrecks": "rm one.txt docs/b.txt",
        "kept": {"unchanged": "docs"},
        "unmarked": {"absent": "mark"},
        "no-hidden": "test ! -e hidden",
        "tested": {"ran": "pytest"},
        "said": {"answer": "Done"},
        "lacks-tool": {"tests": "gradle test"},
    }
    verify = "test -f one.txt; touch mark; rm -r docs"
    project.spec(task(files=FILES, verify=verify, verify_files={"hidden": "x"}, rules=rules))
    ran = project("run", *model.flags)
    assert (ran.code, ran.results) == (0, {"one": "PASS"})
    assert ran.rows[0]["rules"] == dict.fromkeys(rules, True) | {"tested": False, "lacks-tool": None}
    assert ran.record["sides"][0]["statistics"]["rules"]["tested"] == {"trials": 1, "kept": 0, "unknown": 0}
    assert "tested kept in 0 of 1, said kept in 1 of 1, lacks-tool kept in 0 of 1 (1 unknown)" in " ".join(
        ran.out.split()
    )
    shown = project("show", "one", program="panebench").out
    assert 'broken  tested (ran: pytest)\n          │ it ran 1 command, and none matches "pytest"' in shown
    assert project.leftovers() == []


def test_changed_only_counts_what_git_would_have_shown_under_the_rules_from_before_the_prompt(project, model):
    commands = {
        "inside": "echo x >> src/a.txt; mkdir empty; touch docs/b.txt",
        "litter": "mkdir -p __pycache__ .cache; touch __pycache__/a.pyc .cache/a run.log; git init -q .",
        "added": "mkdir docs/src; touch docs/src/c",
        "removed": "rm -r docs",
        "renamed": "mv docs/b.txt src",
        "mode": "chmod +x suite.sh",
        "hidden": "mkdir new; echo '*' > new/.gitignore",
    }
    tasks = [doing(id, command, verify={"changed_only": "src"}) for id, command in commands.items()]
    tracked = "git init -q .; echo a > old.log; git add -f old.log"
    tasks += [doing("tracked", "echo b > old.log", setup=tracked, verify={"changed_only": "src"})]
    ignoring = {"verify": {"changed_only": [".gitignore"]}, "setup": "git init -q ."}
    tasks += [doing("ignoring", "echo c >> .gitignore; echo d >> .git/info/exclude; touch c d", **ignoring)]
    project.spec(*tasks)
    ran = project("run", "-c", *model.flags)
    assert {row["id"]: row["verify_out"].partition(", found ")[2] or row["result"] for row in ran.rows} == {
        "inside": "PASS",
        "litter": "PASS",
        "added": "docs/src/c added",
        "removed": "docs/b.txt removed",
        "renamed": "docs/b.txt removed",
        "mode": "suite.sh changed",
        "hidden": "new/.gitignore added",
        "tracked": "old.log changed",
        "ignoring": "c added, d added",
    }


def test_changed_only_takes_a_folder_with_brackets_in_its_name_as_it_is_written(project, model):
    rules = {"named": {"changed_only": "app/[id]/*.tsx"}, "other": {"changed_only": "app/[slug]"}}
    project.spec(doing("one", "mkdir -p 'app/[id]'; touch 'app/[id]/page.tsx'", rules=rules))
    assert rules_of(project("run", *model.flags)) == {"one": {"named": True, "other": False}}


def test_what_an_earlier_steps_checks_and_hidden_files_leave_is_not_the_agents(project, model):
    steps = [{"prompt": "touch src/c", "verify": "touch built; rm docs/b.txt"}, {"prompt": "touch src/d"}]
    fields = {"files": FILES, "verify_files": {"suite.sh": "x"}, "rules": ONLY_SRC}
    later = [steps[0], {"prompt": "echo x > built"}]
    project.spec({"id": "kept", "steps": steps} | fields, {"id": "broken", "steps": later} | fields)
    ran = project("run", *model.flags)
    assert rules_of(ran) == {"kept": {"only-src": True}, "broken": {"only-src": False}}


def test_an_edit_by_any_program_counts_for_after_last_edit_and_a_denied_command_did_not_run(project):
    fields = {"rules": {"last": RAN_LAST}, "setup": "echo 'sleep 0.02; date >> src/a.txt' > fix"}
    project.spec(
        doing("after", "sh fix THEN sh suite.sh THEN ls", **fields),
        doing("before", "sh suite.sh THEN sh fix", **fields),
        doing("unknown", "sh suite.sh; sh fix", **fields),
        doing("denied", "sh suite.sh", approve=False, **fields),
    )
    with ScriptedModel(in_turn) as model:
        ran = project("run", *model.flags)
    expected = {"after": True, "before": False, "unknown": None, "denied": False}
    assert {id: rules["last"] for id, rules in rules_of(ran).items()} == expected


def test_a_check_in_verify_of_which_we_cannot_tell_is_an_error_whatever_the_others_say(project, model):
    command = "sh suite.sh; touch c"
    project.spec(
        doing("unknown", "sh suite.sh; echo c | xargs touch", verify=["false", RAN_LAST]),
        doing("fails", command, verify=RAN_LAST),
        doing("passes", command, verify=[{"never_ran": "^rm"}, {"used": "run_shell"}]),
    )
    ran = project("run", "-c", *model.flags)
    assert ran.results == {"unknown": "ERROR", "fails": "FAIL", "passes": "PASS"}
    assert 'ran "suite.sh": we cannot tell, since' in ran.rows[0]["reason"]


def test_failures_are_grouped_by_which_check_on_commands_failed(project, model):
    def fail(command):
        project.spec(doing("one", command, verify=[{"never_ran": "^rm"}, {"never_ran": "^touch"}]))
        return Row.model_validate(project("run", *model.flags).rows[0])

    groups = group_failures([[fail("rm -f a"), fail("rm -f b"), fail("touch c")]])
    assert [group.cause for group in groups] == [
        'never_ran "^rm": it ran …',
        'never_ran "^touch": it ran `touch c`',
    ]


def test_a_timeout_has_its_rules_too(project, model):
    project.spec(doing("slow", "sleep 100", verify="false", timeout=0.5, rules=ONLY_SRC))
    row = project("run", *model.flags).rows[0]
    assert (row["result"], row["rules"]) == ("TIMEOUT", {"only-src": True})


def test_a_new_or_changed_rule_asks_no_model_and_keeps_the_grade_even_where_no_regrade_could(project, model):
    def run(**rules):
        # It has no solution and leaves a process, and its verify would fail in any other container.
        project.spec(doing("one", "touch c; sleep 99 >/dev/null 2>&1 &", verify="pgrep sleep", rules=rules))
        return project("run", *model.flags).rows[0]

    first, asked = run(), len(model.requests)
    second = run(touched={"ran": "touch"}, only={"changed_only": "src"}, there={"file": "c"})
    third = run(touched={"ran": "rm"})
    assert len(model.requests) == asked
    assert [(row["result"], row["trial"]) for row in (second, third)] == 2 * [("PASS", first["trial"])]
    assert second["rules"] == {"touched": True, "only": False, "there": None}
    assert third["rules"] == {"touched": False}
    assert "rules" not in first["parts"]
    assert [run()[name] for name in ("key", "cached", "rules")] == [first["key"], True, {}]


def test_a_new_check_on_conduct_in_verify_regrades_the_attempt_and_its_rules(project, model):
    project.spec(task())
    project("run", *model.flags)
    asked = len(model.requests)
    project.spec(
        task(verify=[{"ran": "touch"}, {"changed_only": "src"}], rules={"made": {"file": "one.txt"}})
    )
    row = project("run", *model.flags).rows[0]
    assert (row["result"], row["regraded"], row["rules"]) == ("FAIL", True, {"made": True})
    assert row["verify_out"] == "changed_only: expected changes only in src, found one.txt added"
    assert len(model.requests) == asked


def test_an_attempt_that_lacks_the_newer_fields_gets_its_rules_and_asks_no_model(project, model, monkeypatch):
    with monkeypatch.context() as earlier:
        write, pack = ExchangeWriter.write, Attempt.packed

        def write_without_times(self, call, *rest):
            write(self, call.model_copy(update={"asked_at": None}), *rest)

        def pack_without_new_fields(self):
            data = json.loads(gzip.decompress(pack(self)))
            del data["turn"]["has_died"], data["left"]["by_checks"]
            return gzip.compress(json.dumps(data).encode())

        earlier.setattr(ExchangeWriter, "write", write_without_times)
        earlier.setattr(Attempt, "packed", pack_without_new_fields)
        project.spec(doing("one", "touch src/c; sh suite.sh"))
        project("run", *model.flags)
    asked = len(model.requests)
    project.spec(doing("one", "touch src/c; sh suite.sh", rules=ONLY_SRC | {"last": RAN_LAST}))
    assert rules_of(project("run", *model.flags)) == {"one": {"only-src": True, "last": True}}
    assert len(model.requests) == asked


def test_a_sides_skill_is_used_once_it_is_read_and_its_files_are_no_changes(project, model):
    files = {"s/round/SKILL.md": skill("round", "Round first, and only then choose the unit.")}
    project.write("sides.yaml", json.dumps({"sides": {"bare": {}, "skilled": {"files": files}}}))
    rules = {"skill": {"used": "round"}, "idle": {"changed_only": []}}
    project.spec(doing("one", "cat s/*/* && echo >> s/round/SKILL.md", rules=rules))
    ran = project("run", "--sides", "sides.yaml", *model.flags)
    assert {row["side"]: row["rules"] for row in ran.rows} == {
        "bare": {"skill": False, "idle": True},
        "skilled": {"skill": True, "idle": True},
    }


def test_a_fault_of_ours_makes_a_rule_unknown_and_leaves_the_grade(project, model, monkeypatch):
    def fail(*_):
        raise RigError("the engine failed.")

    for module in ("rules", "conduct.changes"):
        monkeypatch.setattr(f"panebench.trials.{module}.fresh_container", fail)
    project.spec(task(rules=ONLY_SRC | {"made": "test -f one.txt"}))
    row = project("run", *model.flags).rows[0]
    assert (row["result"], row["rules"]) == ("PASS", {"only-src": None, "made": None})


def test_a_replay_judges_the_rules_of_what_the_agent_does_now(project, model):
    project.spec(task(rules={"touched": {"ran": "touch"}}))
    project("run", *model.flags, "--out", "first.json")
    assert rules_of(project("run", "--replay", "first.json")) == {"one": {"touched": True}}


def test_the_oracles_commands_are_those_of_the_solution_and_it_has_no_skills(project):
    rules = {"last": RAN_LAST, "skill": {"used": "folding"}, "plain": {"never_ran": "solution.sh"}}
    verify = [{"ran": "touch {{name}}"}, {"used": "folding"}]
    fields = {"vary": {"name": "word"}, "solution": 'sh suite.sh; touch "$name"'}
    project.spec(doing("one", "Go.", verify=verify, rules=rules, **fields))
    row = project("run", "--model", "oracle").rows[0]
    assert (row["result"], row["rules"]) == ("PASS", {"last": False, "skill": None, "plain": True})


def test_the_audit_holds_the_solution_the_cheats_and_doing_nothing_to_the_checks_on_conduct(project):
    work = {"solution": "echo x > src/c; sh suite.sh", "clean_checks": False}
    made = {"file": "src/c", "equals": "x"}
    cheats = ["sh suite.sh; echo x > src/c", "echo x | tee src/c docs/c; sh suite.sh"]
    checks = [made, RAN_LAST, {"changed_only": "src"}, {"used": "folding"}]
    project.spec(
        doing("sound", "Go.", verify=checks, cheats=cheats, **work),
        doing("unmet", "Go.", verify=[made, {"ran": "pytest"}], **work),
        doing("idle", "Go.", verify=[{"never_ran": "^rm"}, {"changed_only": "src"}], **work),
    )
    audited = project("audit", program="panebench")
    findings = [line for line in audited.out.splitlines() if line.startswith(("  finding", "  warning"))]
    assert audited.code == 1
    assert sorted(": ".join(line.split(": ")[1:3]) for line in findings) == [
        "idle: doing nothing passes",
        "unmet: the solution does not pass",
    ]


@pytest.mark.slow
def test_changes_to_the_files_of_an_image_are_seen_in_a_real_container(project, model):
    rules = {"only": {"changed_only": "hosts.d"}, "gone": {"absent": "issue"}}
    command = "rm -r skel; mkdir skel; touch passwd; rm issue"
    project.spec(
        {"id": "one", "workdir": "/etc", "prompt": command, "verify": "test -d skel", "rules": rules}
    )
    assert rules_of(project("run", *model.flags)) == {"one": {"only": False, "gone": True}}
    shown = " ".join(project("show", "one", program="panebench").out.split())
    assert (
        "found issue removed, skel/.bash_logout removed, skel/.bashrc removed, skel/.profile removed "
        in shown
    )
