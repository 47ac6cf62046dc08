"""Supervision of the work that a node is granted."""

import asyncio
import math
from types import SimpleNamespace

from gateway.cluster.member import Grant
from gateway.cluster.signals import Unit
from gateway.node.supervisor import Supervisor

UNIT = Unit("provider", "acme")


def granted(work):
    member = SimpleNamespace(lease_until=math.inf, wanted=True, grants={}, announce=lambda: None)
    member.wants, member.release = lambda _: member.wanted, member.grants.pop
    member.grants[UNIT] = Grant(UNIT, 1, member)
    agent = SimpleNamespace(member=member, connected=True, announce=lambda: None)
    supervisor = Supervisor(agent, {"provider": work})
    supervisor.reconcile()
    return supervisor, member


async def test_work_that_dies_is_restarted_and_the_node_does_not_look_healthy():
    async def work(assignment):
        tries.append(assignment)
        if len(tries) == 1:
            raise ZeroDivisionError
        restarted.set()
        await assignment.wait()

    tries, restarted = [], asyncio.Event()
    supervisor, member = granted(work)
    await restarted.wait()
    assert supervisor.failing() == ["provider/acme/0/1 failed: ZeroDivisionError"]
    assert UNIT in member.grants
    supervisor.running[UNIT][1].cancel()


async def test_a_unit_is_released_only_after_its_work_has_handed_over():
    async def work(assignment):
        started.set()
        await assignment.wait()
        held_while_ending.append((assignment.ending, UNIT in member.grants))

    started, held_while_ending = asyncio.Event(), []
    supervisor, member = granted(work)
    await started.wait()
    task, member.wanted = supervisor.running[UNIT][1], False
    supervisor.reconcile()
    await task
    assert (held_while_ending, member.grants, supervisor.running) == ([(True, True)], {}, {})
