"""Supervision of the work that a node is granted."""

import asyncio
import math
from types import SimpleNamespace

from gateway.cluster.member import Grant
from gateway.cluster.signals import Unit
from gateway.node.supervisor import Duties

UNIT = Unit("provider", "acme")


def granted(work):
    member = SimpleNamespace(lease_until=math.inf, wanted=True, grants={})
    member.wants, member.release = lambda _: member.wanted, member.grants.pop
    member.grants[UNIT] = Grant(UNIT, 1, member)
    agent = SimpleNamespace(member=member, connected=True, announce=lambda: None)
    duties = Duties(SimpleNamespace(agent=agent), {"provider": work})
    duties.reconcile()
    return duties, member


async def test_work_that_dies_is_restarted_and_the_node_does_not_look_healthy():
    async def work(_context, duty):
        tries.append(duty)
        if len(tries) == 1:
            raise ZeroDivisionError
        restarted.set()
        await duty.wait()

    tries, restarted = [], asyncio.Event()
    duties, member = granted(work)
    await restarted.wait()
    assert duties.failing() == ["provider/acme/0/1 failed: ZeroDivisionError"]
    assert UNIT in member.grants
    duties.running[UNIT][1].cancel()


async def test_a_unit_is_released_only_after_its_work_has_handed_over():
    async def work(_context, duty):
        started.set()
        await duty.wait()
        held_while_ending.append((duty.ending, UNIT in member.grants))

    started, held_while_ending = asyncio.Event(), []
    duties, member = granted(work)
    await started.wait()
    task, member.wanted = duties.running[UNIT][1], False
    duties.reconcile()
    await task
    assert (held_while_ending, member.grants, duties.running) == ([(True, True)], {}, {})
