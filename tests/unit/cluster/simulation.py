"""Members around one ordered log, in virtual time. Everything that varies comes from one seed.

`Process.wake` follows `Agent.run`, and `Process.reconcile` follows `Supervisor`; change them together.
A breach of safety raises `Violation` at the instant when it happens.
"""

import heapq
import itertools
import math
import random
from collections import Counter, deque

from msgspec.structs import replace

from gateway.cluster.member import BEAT_S, LEASE_S, Member
from gateway.cluster.signals import About, Heartbeat, Unit

STEP_S = 0.05
WRITE_TIMEOUT_S = LEASE_S
MAX_SKEW = 0.02


class Violation(AssertionError):
    pass


def groups_of(binds):
    return [[Unit("provider", name, slot, count) for name, count in binds.items() for slot in range(count)]]


class Process:
    def __init__(self, cluster, node):
        rng = cluster.rng
        self.cluster, self.node = cluster, node
        self.member = Member(node, f"{node}:{rng.getrandbits(32):08x}")
        self.member.configure(cluster.groups, config_version=cluster.config_version)
        self.about = About(config_version=cluster.config_version)
        self.origin, self.rate = rng.uniform(0, 1e6), 1 + rng.uniform(-MAX_SKEW, MAX_SKEW)
        self.paused_until = self.written_at = self.beat_at = 0
        self.wake_at = math.inf
        self.heartbeats, self.deployments = deque(), deque()  # (readable at, offset, record)
        self.configs = deque()  # (readable at, version, groups)
        self.assignments = {}  # unit -> when its work will have stopped, or None while it runs

    def clock(self):
        return self.origin + self.cluster.now * self.rate

    def owned(self):
        now = self.clock()
        return {unit for unit, grant in self.member.grants.items() if grant.valid(now)}

    def wake_by(self, at):
        if at < self.wake_at:
            self.wake_at = at
            self.cluster.at(at, self.wake, at)

    def wake(self, due):
        cluster, member, now = self.cluster, self.member, self.clock()
        if due != self.wake_at or self not in cluster.processes:
            return
        self.wake_at = math.inf
        if cluster.now < self.paused_until:
            self.wake_by(self.paused_until)
            return
        had_lapsed = now >= member.lease_until
        reachable_at = cluster.reachable_at(self)
        if reachable_at <= cluster.now:
            self.read(now)
        if deployment := member.step(now):
            cluster.write(self, deployment)
        if member.twin:
            cluster.twins_caught.append(self)
            self.leave()
            return
        self.reconcile(now)
        if had_lapsed:  # a lease that is renewed must not bring old grants back
            for unit in self.owned():
                cluster.check_exclusive(self, unit)
        if member.draining and (not self.assignments or now >= member.lease_until):
            self.leave()
            return
        if member.beat_due(now):
            self.beat_at = now
            cluster.write(self, member.beat(now, self.about))
        self.wake_by(self.next_wake(now, reachable_at))

    def read(self, now):
        member, real = self.member, self.cluster.now
        while self.configs and self.configs[0][0] <= real:
            _, version, groups = self.configs.popleft()
            member.configure(groups, config_version=version)
            self.about = replace(self.about, config_version=version)
            member.announce()
        while self.deployments and self.deployments[0][0] <= real:
            member.advise(self.deployments.popleft()[2])
        while self.heartbeats and self.heartbeats[0][0] <= real:
            _, offset, beat = self.heartbeats.popleft()
            member.observe(offset, beat, now)

    def next_wake(self, now, reachable_at):
        """The agent's timer, less the steps in which nothing could happen."""
        real, quiet_until = self.cluster.now, self.beat_at + BEAT_S
        busy = self.member.beat_due(quiet_until - 1e-6) or any(self.assignments.values())
        at = real + (STEP_S if busy else (quiet_until - now) / self.rate + self.cluster.rng.random() * STEP_S)
        for feed in (self.heartbeats, self.deployments, self.configs):
            if feed:
                at = min(at, max(feed[0][0], reachable_at))
        return at

    def reconcile(self, now):
        cluster, member = self.cluster, self.member
        for unit, grant in list(member.grants.items()):
            if unit not in self.assignments:
                self.assignments[unit] = None
                cluster.granted(self, grant)
            elif self.assignments[unit] is None:
                if not grant.valid(now) or not member.wants(unit):
                    self.assignments[unit] = cluster.now + cluster.rng.uniform(0.01, cluster.handover_s)
            elif cluster.now >= self.assignments[unit]:
                del self.assignments[unit]
                member.release(unit)
                cluster.releases.append((cluster.now, self.node, unit))

    def leave(self):
        for unit in list(self.member.grants):
            self.member.release(unit)
        self.cluster.write(self, self.member.beat(self.clock(), self.about, last=True))
        self.cluster.processes.remove(self)


class Cluster:
    def __init__(self, seed, binds):
        self.rng = random.Random(seed)
        self.now = 0.0
        self.binds, self.groups = dict(binds), groups_of(binds)
        self.config_version = 0
        self.processes = []
        self.offset = 0
        self.delay_s, self.handover_s = 0.01, 0.1
        self.loss = self.lateness = 0  # the chances for each write
        self.stalled_until = 0
        self.grants, self.releases = [], []  # (time, node, unit)
        self.twins_caught = []
        self._cut_until = {}
        self._epochs = {}
        self._agenda, self._order = [], itertools.count()

    def at(self, time, action, *arguments):
        heapq.heappush(self._agenda, (time, next(self._order), action, arguments))

    def run(self, seconds):
        end, agenda = self.now + seconds, self._agenda
        while agenda and agenda[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(agenda)
            action(*arguments)
        self.now = end

    def settle(self, limit_s):
        """Runs until the cluster is at rest, and returns how long that took."""
        began = self.now
        while unrest := self.unrest():
            if self.now - began > limit_s:
                raise Violation(f"not at rest after {limit_s} s: {unrest}")
            self.run(0.25)
        return self.now - began

    def start(self, node):
        process = Process(self, node)
        self.processes.append(process)
        process.wake_by(self.now)
        return process

    def kill(self, process):
        self.processes.remove(process)

    def drain(self, process):
        process.member.draining = True
        process.member.announce()
        process.wake_by(self.now)

    def pause(self, process, seconds):
        process.paused_until = max(process.paused_until, self.now + seconds)

    def cut(self, process, seconds):
        self._cut_until[process] = max(self._cut_until.get(process, 0), self.now + seconds)

    def stall(self, seconds):
        self.stalled_until = max(self.stalled_until, self.now + seconds)

    def set_binds(self, name, count, spread_s=0.1):
        self.binds[name] = count
        self.publish(groups_of(self.binds), lambda _: self.rng.uniform(0, spread_s))

    def publish(self, groups, delay_s_of):
        """A new configuration, which each process reads after its own delay."""
        self.groups = groups
        self.config_version += 1
        for process in self.processes:
            process.configs.append((self.now + delay_s_of(process), self.config_version, groups))

    def reachable_at(self, process):
        return max(self.stalled_until, self._cut_until.get(process, 0))

    def write(self, process, record):
        chance = self.rng.random()
        at = max(self.now, self.reachable_at(process)) + self.rng.random() * self.delay_s
        if chance < self.lateness:  # given up by its producer, and stored all the same, after newer ones
            self.at(at + self.rng.uniform(0, 8), self._append, record)
        elif chance >= self.lateness + self.loss and at - self.now < WRITE_TIMEOUT_S:
            process.written_at = max(process.written_at, at)
            self.at(process.written_at, self._append, record)

    def _append(self, record):
        is_beat = isinstance(record, Heartbeat)
        for process in self.processes:
            at = self.now + self.rng.random() * self.delay_s
            (process.heartbeats if is_beat else process.deployments).append((at, self.offset, record))
            process.wake_by(at)
        self.offset += is_beat

    def granted(self, process, grant):
        self.check_exclusive(process, grant.unit)
        for unit, epoch in self._epochs.items():
            if epoch >= grant.epoch and unit.conflicts(grant.unit):
                raise Violation(f"{self.now:.3f}: epoch {grant.epoch} of {grant.unit} follows {epoch} of {unit}")
        self._epochs[grant.unit] = grant.epoch
        self.grants.append((self.now, process.node, grant.unit))

    def check_exclusive(self, process, unit):
        """A paused process counts: it could wake at this instant, and write."""
        for other in self.processes:
            for held in other.owned():
                if held.conflicts(unit) and (other, held) != (process, unit):
                    raise Violation(f"{self.now:.3f}: two owners: {process.node} of {unit}, {other.node} of {held}")

    def owners(self):
        return {unit: process.node for process in self.processes for unit in process.owned()}

    def leaders(self):
        return [process for process in self.processes if process.member.leads(process.clock())]

    def unrest(self):
        """What keeps the cluster from being complete, even and led by one; nothing if it is."""
        processes, owners = self.processes, self.owners()
        if any(p.member.draining or p.member.joined is None or any(p.assignments.values()) for p in processes):
            return "a node is joining, leaving or handing over"
        if len({process.node for process in processes}) < len(processes):
            return "two processes have one node id"
        if owners.keys() != set(self.groups[0]):
            return f"wrongly owned or not owned: {sorted(map(str, owners.keys() ^ set(self.groups[0])))}"
        loads = Counter({process.node: 0 for process in processes})
        loads.update(owners.values())
        if max(loads.values()) - min(loads.values()) > 1:
            return f"uneven: {dict(loads)}"
        return "" if len(self.leaders()) == 1 else f"{len(self.leaders())} rebalancers"


def _strike(cluster, nodes):
    rng = cluster.rng
    fault = rng.choice(("pause", "pause", "cut", "cut", "stall", "kill", "restart", "drain", "start", "binds"))
    # Outages cluster around the lease and the silence, where the races are.
    seconds = rng.choice((rng.uniform(0.1, 7), rng.uniform(2.3, 4.2)))
    if fault == "start" or not cluster.processes:
        cluster.start(rng.choice(nodes))  # a twin, if that node is running
        return
    victim = rng.choice(cluster.processes)
    if fault in ("pause", "cut"):
        getattr(cluster, fault)(victim, seconds)
    elif fault == "stall":
        cluster.stall(seconds)
    elif fault == "drain":
        cluster.drain(victim)
    elif fault == "binds":
        cluster.set_binds(rng.choice(sorted(cluster.binds)), rng.randint(1, 3), spread_s=2)
    else:
        cluster.kill(victim)
        if fault == "restart":
            cluster.at(cluster.now + rng.uniform(0, 2), cluster.start, victim.node)


def play_history(seed):
    """Random faults, and then none. Raises Violation."""
    cluster = Cluster(seed, {"a": 1, "b": 1, "c": 2})
    rng = cluster.rng
    nodes = [f"node-{number}" for number in range(rng.choice((2, 3, 3, 4)))]
    for node in nodes:
        cluster.start(node)
    cluster.run(rng.uniform(0, 1.5))
    cluster.delay_s, cluster.handover_s = rng.choice((0.01, 0.1, 0.6)), rng.choice((0.1, 0.1, 1.5))
    cluster.loss, cluster.lateness = rng.choice((0, 0, 0.3)), rng.choice((0, 0, 0.15))
    for _ in range(rng.randint(2, 6)):
        _strike(cluster, nodes)
        cluster.run(rng.uniform(0, 3.5))

    cluster.delay_s, cluster.loss, cluster.lateness = 0.01, 0, 0
    cluster.run(7)  # the longest outage
    # Advice that came late holds until the rebalancer repeats itself, and a node that flapped waits a minute at most.
    deadline = cluster.now + 75
    while True:
        if not cluster.processes:
            cluster.start(nodes[0])
        if cluster.unrest():
            if cluster.now > deadline:
                raise Violation(f"not at rest long after the last fault: {cluster.unrest()}")
            cluster.run(0.5)
        else:
            return cluster
