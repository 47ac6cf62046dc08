"""A node with one safety rule removed. The checker must catch it, or its verdicts mean nothing."""

import asyncio
import sys

import uvloop

from gateway.cluster.member import Grant, Member
from gateway.ingress.intake import Intake
from gateway.kafka.writer import Batch
from gateway.node.node import run_node
from gateway.runtime.settings import load_settings


def no_fence():
    Grant.valid = lambda grant, _now: not grant.void
    Member._fence_if_lapsed = lambda _member, _now: None


def ack_before_store():
    store = Intake.store

    def answer_first(intake, records, done, customer=""):
        asyncio.get_running_loop().call_soon(done, Batch(records, done))
        store(intake, records, lambda _: None, customer)

    Intake.store = answer_first


if __name__ == "__main__":
    {"no-fence": no_fence, "ack-before-store": ack_before_store}[sys.argv[1]]()
    uvloop.run(run_node(load_settings()))
