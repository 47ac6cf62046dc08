"""One node's view of the cluster, as a state machine over the `heart-beats` log. No I/O, no clock.

Safety rests on three rules, and on clocks that tick at about the same rate; their readings never meet.

1. A heartbeat lists every unit that its node holds or claims. A node owns a unit once it reads its own
   claim back and finds no earlier heartbeat of another node still listing a conflicting one.
2. A lease runs from the sending of the last heartbeat that was read back. If it runs out even once,
   every grant is void and must be claimed anew.
3. A listing is disregarded only if it was read a lease and a margin before the claim was sent. Its
   author's next heartbeat then follows the claim in the log, too late to keep its lease unbroken.
   A starting node waits that long, too, on account of nodes that it has not heard.

A deployment only says what to claim, so a stale or doubled rebalancer can cost time but not safety.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gateway.cluster.rebalancer import Candidate, plan
from gateway.cluster.signals import About, Deployment, Heartbeat, Unit, UnitState, UnitStatus, parse_unit

BEAT_S = 0.5
LEASE_S = 3.0
SILENCE_S = LEASE_S + 0.5
_MIN_BEAT_GAP_S = 0.02
_REPUBLISH_S = 5.0
CONFIG_WAIT_S = 3.0
_FLAP_MEMORY_S = 600
_STARTING = UnitStatus(UnitState.STARTING)


@dataclass
class Grant:
    """The right to work on a unit. `epoch` is the offset of the winning claim."""

    unit: Unit
    epoch: int
    member: "Member" = field(repr=False)
    status: UnitStatus = _STARTING
    void: bool = False

    def valid(self, now: float) -> bool:
        return not self.void and now < self.member.lease_until


@dataclass
class Peer:
    """What we know of one node's process, our own included. Times are by our clock."""

    beat: Heartbeat
    seen_at: float
    steady_at: float  # a node that has died repeatedly gets no new units before this
    missed: bool = False  # it has left, or was found silent
    sightings: int = 0  # of its heartbeats under our own node id
    doubted_until: float = -math.inf  # until then, its heartbeats may be delayed ones from a lease that lapsed

    @property
    def ready(self) -> bool:
        return self.beat.phase == "ready" and self.seen_at >= self.doubted_until


class Member:
    """This node's membership: its lease, its claims and grants, its peers, and the plan while it is the rebalancer.

    The caller passes in each heartbeat and deployment that it reads, calls `step` often, and sends what `step` and
    `beat` return.
    """

    def __init__(self, node: str, instance: str) -> None:
        self.node, self.instance = node, instance
        self.lease_until = -math.inf
        self.joined: int | None = None
        self.draining = False
        self.may_join = True  # false while the node could not run the units that it would be given
        self.twin: Heartbeat | None = None  # another process with our node id, which joined before us
        self.grants: dict[Unit, Grant] = {}
        self.peers: dict[str, Peer] = {}  # by instance, ourselves included
        self.read_back = 0  # the sequence of our last heartbeat that came back
        self.sequence = 0
        self._groups: Sequence[Sequence[Unit]] = ()
        self._config_format, self._config_version = 1, 0
        self._outdated_since = math.inf  # when we first heard of a newer configuration than ours
        self._units: frozenset[Unit] = frozenset()
        self._claims: dict[Unit, int] = {}  # unit -> the first sequence that lists it
        self._sent: dict[int, float] = {}
        self._beat_at = self._confirmed_at = self._calm_since = self._published_at = -math.inf
        self._republish_at = -math.inf
        self._may_claim_at: float | None = None
        self._news = True
        self._deployments: dict[str, Deployment] = {}  # by author, oldest first
        self._followed: Deployment | None = None
        self._mine: frozenset[Unit] = frozenset()
        self._published: Deployment | None = None
        self._planned_for: object = None
        self._deaths: dict[str, list[float]] = {}

    def configure(self, groups: Sequence[Sequence[Unit]], config_format: int = 1, config_version: int = 0) -> None:
        """The units that exist. As the rebalancer, we give none to a node that cannot read this format."""
        self._groups, self._config_format, self._config_version = groups, config_format, config_version
        self._units = frozenset(unit for units in groups for unit in units)

    def announce(self) -> None:
        """Brings the next heartbeat forward."""
        self._news = True

    def wants(self, unit: Unit) -> bool:
        return unit in self._mine and unit in self._units and not self.draining

    def release(self, unit: Unit) -> None:
        """Call once the work has stopped for good, also after a grant became void."""
        self.grants.pop(unit).void = True
        self.announce()

    def live(self) -> list[Heartbeat]:
        return [peer.beat for peer in self.peers.values() if self._is_live(peer)]

    def rebalancer(self) -> Heartbeat | None:
        ready = [peer.beat for peer in self.peers.values() if peer.ready and self._is_live(peer)]
        return min(ready, key=_seniority, default=None)

    def leads(self, now: float) -> bool:
        eldest = self.rebalancer()
        mine = eldest is not None and (eldest.instance, eldest.joined) == (self.instance, self.joined)
        return mine and now < self.lease_until and not self.draining

    def observe(self, offset: int, beat: Heartbeat, now: float) -> None:
        """Takes each heartbeat in the log's order. `now` must be read after the record was."""
        self._fence_if_lapsed(now)
        if self._may_claim_at is None:
            # From offset 0 we hear every node that there has ever been.
            self._may_claim_at = now + (SILENCE_S if offset else 0)
        peer = self.peers.get(beat.instance)
        if peer and beat.sequence <= peer.beat.sequence:
            return
        if peer is None or peer.missed:
            delayed = peer is not None and peer.beat.joined == beat.joined
            peer = self.peers[beat.instance] = Peer(beat, now, now + self._probation(beat.node, now))
            peer.doubted_until = now + LEASE_S if delayed else -math.inf
        if beat.joined != peer.beat.joined:
            peer.doubted_until = -math.inf
        peer.beat, peer.seen_at = beat, now
        if beat.instance == self.instance:
            self._confirm(offset, beat.sequence, now)
        elif beat.node == self.node and beat.phase in ("starting", "ready"):
            peer.sightings += 1
            ours = (math.inf if self.joined is None else self.joined, self.instance)
            if peer.sightings >= 3 and _seniority(beat) < ours and now < self.lease_until:
                self.twin = beat

    def advise(self, deployment: Deployment) -> None:
        """Takes a plan. It is followed only while its author is the rebalancer."""
        self._deployments.pop(deployment.author, None)
        self._deployments[deployment.author] = deployment
        if deployment.author != self.instance:  # if we lead, publish after the rival, so that nodes drop its plan
            self._republish_at = min(self._republish_at, self._published_at + BEAT_S)

    def step(self, now: float) -> Deployment | None:
        """Call often, and after observing. Returns a deployment to publish, if we are the rebalancer."""
        self._fence_if_lapsed(now)
        self._note_deaths(now)
        eldest = self.rebalancer()
        advice = self._deployments.get(eldest.instance) if eldest else None
        if eldest and advice and advice.term == eldest.joined and advice is not self._followed:
            self._follow(advice)
        if self.joined is not None:
            unclaimed = [u for u in self._mine - self.grants.keys() - self._claims.keys() if self.wants(u)]
            if self._awaits_config(now):
                unclaimed = [unit for unit in unclaimed if unit.kind != "provider"]
            for unit in self._uncontested(sorted(unclaimed), self._confirmed_at):
                self._claims[unit] = self.sequence + 1
                self.announce()
        if self.leads(now):
            return self._deploy(now)
        self._published = self._planned_for = None  # should we lead again, we start from our predecessor's plan
        return None

    def beat_due(self, now: float) -> bool:
        # Silence is judged at our own heartbeats, so send one as soon as a peer's time is up.
        suspects = any(self._beat_at < peer.seen_at + SILENCE_S <= now for peer in self.peers.values())
        return now - self._beat_at >= (_MIN_BEAT_GAP_S if self._news or suspects else BEAT_S)

    def beat(self, now: float, about: About, *, last: bool = False) -> Heartbeat:
        """`now` must be read before the heartbeat is sent."""
        self.sequence += 1
        self._beat_at, self._news = now, False
        self._sent = {sequence: at for sequence, at in self._sent.items() if now - at < LEASE_S}
        self._sent[self.sequence] = now
        holds = {} if last else {str(unit): str(UnitState.CLAIMED) for unit in self._claims}
        holds |= {str(unit): str(UnitState.FENCED if g.void else g.status) for unit, g in self.grants.items()}
        phase: Literal["starting", "ready", "draining", "left"]
        phase = "left" if last else "draining" if self.draining else "starting" if self.joined is None else "ready"
        return Heartbeat(
            node=self.node,
            instance=self.instance,
            sequence=self.sequence,
            joined=self.joined,
            phase=phase,
            holds=holds,
            about=about,
            rebalancer=self.leads(now),
        )

    def _follow(self, advice: Deployment) -> None:
        self._followed = advice
        self._mine = frozenset(parse_unit(u) for u, owner in advice.owners.items() if owner == self.instance)
        # Earlier deployments are void, even if its author becomes the rebalancer later in the same term.
        while (author := next(iter(self._deployments))) != advice.author:
            del self._deployments[author]

    def _awaits_config(self, now: float) -> bool:
        """Whether another node runs a newer configuration, which we should read before we bind to a provider.

        It may have disabled the provider, whose bind is then free for a trial or for another gateway. The heartbeat in
        which an owner gives up a unit has its version, so we know of that before we can claim. The wait is bounded, as
        a node that cannot read the configuration must still take its share.
        """
        is_outdated = any(peer.beat.about.config_version > self._config_version for peer in self.peers.values())
        self._outdated_since = min(self._outdated_since, now) if is_outdated else math.inf
        return is_outdated and now < self._outdated_since + CONFIG_WAIT_S

    def _fence_if_lapsed(self, now: float) -> None:
        if self.joined is not None and now >= self.lease_until:
            self.joined = None
            for grant in self.grants.values():
                grant.void = True

    def _confirm(self, offset: int, sequence: int, now: float) -> None:
        """Our own heartbeat has come back: it renews the lease, and decides the claims that it listed."""
        self.read_back = sequence
        sent_at = self._sent.get(sequence, -math.inf)
        if now >= sent_at + LEASE_S:
            return
        if now - self._confirmed_at > LEASE_S * 2 / 3:
            self._calm_since = now  # we were cut off ourselves, so the others' silence does not mean that they died
        self.lease_until, self._confirmed_at = sent_at + LEASE_S, sent_at
        if self._may_claim_at is None or now < self._may_claim_at or not self.may_join:
            return
        if self.joined is None:
            self.joined = offset
            self.announce()
        decided = [unit for unit, first in self._claims.items() if first <= sequence]
        for unit in self._uncontested(decided, sent_at):
            self.grants[unit] = Grant(unit, offset, self)
        for unit in decided:
            del self._claims[unit]
            self.announce()

    def _uncontested(self, units: list[Unit], as_of: float) -> list[Unit]:
        """Those that conflict with no listing that still counted at `as_of`, nor with each other (rules 1 and 3)."""
        if not units:
            return []
        listed: dict[tuple[str, str], list[Unit]] = {}
        for instance, peer in self.peers.items():
            if instance != self.instance and as_of - peer.seen_at < SILENCE_S:
                for unit in map(parse_unit, peer.beat.holds):
                    listed.setdefault((unit.kind, unit.name), []).append(unit)
        for unit in self.grants:
            listed.setdefault((unit.kind, unit.name), []).append(unit)
        free = []
        for unit in units:
            family = listed.setdefault((unit.kind, unit.name), [])
            if not any(unit.conflicts(other) for other in family):
                free.append(unit)
                family.append(unit)
        return free

    def _is_live(self, peer: Peer) -> bool:
        if peer.missed or peer.beat.phase == "left":
            return False
        return self._confirmed_at - max(peer.seen_at, self._calm_since) < SILENCE_S

    def _note_deaths(self, now: float) -> None:
        for instance, peer in list(self.peers.items()):
            if not peer.missed and not self._is_live(peer):
                peer.missed = True
                if peer.beat.phase != "left":
                    self._deaths.setdefault(peer.beat.node, []).append(now)
            elif peer.missed and now - peer.seen_at > _FLAP_MEMORY_S:
                del self.peers[instance]
                self._deployments.pop(instance, None)

    def _probation(self, node: str, now: float) -> float:
        """How long a returning node waits for units: ten seconds for each recent death but the first."""
        deaths = self._deaths[node] = [at for at in self._deaths.get(node, []) if now - at < _FLAP_MEMORY_S]
        return min(60, 10 * (len(deaths) - 1)) if deaths else 0

    def _deploy(self, now: float) -> Deployment | None:
        assert self.joined is not None
        live = sorted((peer for peer in self.peers.values() if self._is_live(peer)), key=lambda p: p.beat.node)
        held = {parse_unit(u): p.beat.instance for p in live for u in p.beat.holds} if self._is_new_term() else {}
        owners = {} if self._followed is None else self._followed.owners
        if self._published and not self._is_new_term():
            owners = self._published.owners
        # A node that is regaining its lease after a stall keeps its share.
        busy = set(owners.values())
        nodes = [
            Candidate(
                instance=p.beat.instance,
                steady=now >= p.steady_at and p.ready,
                receivers=p.beat.about.receivers if self._config_format == 1 else (),
            )
            for p in live
            if p.beat.phase == "ready" or (p.beat.phase == "starting" and p.beat.instance in busy)
            if p.beat.about.config_format >= self._config_format
        ]
        inputs = (self._groups, nodes, self.joined)
        if inputs == self._planned_for and now < self._republish_at:
            return None
        known = {node.instance for node in nodes}
        previous = held | {parse_unit(unit): owner for unit, owner in owners.items() if owner in known}
        owners = {str(unit): owner for unit, owner in plan(self._groups, nodes, previous).items()}
        self._planned_for, self._published_at, self._republish_at = inputs, now, now + _REPUBLISH_S
        self._published = Deployment(self.instance, self.joined, owners)
        return self._published

    def _is_new_term(self) -> bool:
        return self._published is None or self._published.term != self.joined


def _seniority(beat: Heartbeat) -> tuple[float, str]:
    return math.inf if beat.joined is None else beat.joined, beat.instance
