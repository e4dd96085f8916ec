import threading
import time
from types import SimpleNamespace

from panebench.sandbox.processes import ContainerProcess
from panebench.trials.activity import Activity
from tests.project import wait_for


def test_the_last_answer_stands_while_the_container_is_slow_to_list_its_processes():
    may_answer = threading.Semaphore(0)
    processes = [ContainerProcess(pid, 0, 0, "sh", "sh -c x", 0) for pid in (1, 2)]
    table = SimpleNamespace(list=lambda: may_answer.acquire(timeout=90) and processes)
    channel = SimpleNamespace(tool_asked_at=time.time())
    activity = Activity(channel, SimpleNamespace(processes=table), is_inside=True, uses_gateway=True)
    assert activity.runs_a_tool(0)
    may_answer.release()
    wait_for(lambda: not activity.runs_a_tool(0))
    assert not activity.runs_a_tool(0)
    processes.append(ContainerProcess(3, 0, 2, "make", "make", time.time()))
    may_answer.release()
    wait_for(lambda: activity.runs_a_tool(0))
    processes.pop()
    may_answer.release()
    wait_for(lambda: not activity.runs_a_tool(0))
    channel.tool_asked_at += 1  # an answer about an earlier call says nothing
    assert activity.runs_a_tool(0)
    may_answer.release()
