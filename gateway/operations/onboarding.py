"""Brings a provider or a customer into the cluster, or updates one. Each step can be repeated."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from gateway.cluster.signals import UnitState
from gateway.model.config import Config, Customer, Provider
from gateway.model.errors import OperatorError
from gateway.operations.configure import await_nodes, document_of
from gateway.operations.former_secrets import is_former_account, replaced_secrets
from gateway.operations.forms import refuse_namesake, updated
from gateway.operations.http_providers import try_http_provider
from gateway.operations.learning import as_profile
from gateway.operations.routes import route_to
from gateway.operations.status import ConnectionsNotReady, await_connections, connections_of, running_nodes
from gateway.operations.trial import trial_message, try_provider
from gateway.providers.smpp.binding import LOGIN_KEYS
from gateway.registry.changes import Change, merge, settle
from gateway.registry.document import Document
from gateway.registry.kept_secrets import KEPT, revealed
from gateway.registry.secrets import password_matches
from gateway.registry.store import Registry, load
from gateway.registry.warnings import outranked_routes
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings

PriorState = Literal["absent", "enabled", "disabled"]

_BIND_S = 45  # longer than a handover that waits for its last answers, and than most providers keep a closed bind
_TO_ENABLE = "To enable it, choose the state enabled."


@dataclass(frozen=True)
class ProviderRequest:
    """What an operator asks for in the onboard_provider form, with the account from its Connection."""

    name: str
    account: Mapping[str, Any] = field(repr=False)  # host, port, system_id, password and the like
    settings: Mapping[str, Any] = field(default_factory=dict)  # any other keys of a provider
    prefix: str | None = None
    test_number: str | None = None
    test_sender: str = "Heliograph"


class ProviderOnboarding:
    """The steps that add or update one provider: a trial bind, its entry, the nodes' binds and its route."""

    def __init__(self, settings: Settings, request: ProviderRequest, say: Callable[[str], None]) -> None:
        self._registry, self._request, self._say = Registry(settings), request, say
        self._name, self._kafka = request.name, self._registry.kafka
        config = load(self._registry.database)
        refuse_namesake("providers", request.name, config.providers)
        self._stored, account = config.providers.get(request.name), request.account
        if self._stored is None and not account:
            raise OperatorError(f"There is no provider {request.name} yet, so give the Connection with its account.")
        if is_former_account(self._registry, config, request.name, account):
            account = {}
            say(f"The Connection holds an account that {request.name} had before, so its present one is kept.")
        stored = self._stored and self._registry.vault.reveal(self._stored)
        self._wanted = updated(Provider, stored, {**request.settings, "name": request.name}, account)
        number = request.test_number
        self._message = trial_message(self._wanted, request.test_sender, number) if number else None

    def check(self) -> PriorState:
        """Finds every mistake that needs no bind, and changes nothing. Returns what `run` restores after a failure."""
        if self._message and not self._wanted.enabled:
            raise OperatorError(f"{self._name} is disabled, so it sends no test message. {_TO_ENABLE}")

        def whole_change(config: Config) -> Config:
            self._check_account(config)
            return self._with_route(self._with_provider(config, self._wanted))

        changes, _ = self._registry.change(whole_change, dry_run=True)
        if not running_nodes(self._kafka):
            raise OperatorError("No node is running, so nothing could bind. Start the nodes, then run this again.")
        self._say(_describe_changes(changes, "Planned"))
        return "absent" if self._stored is None else "enabled" if self._stored.enabled else "disabled"

    def run(self, before: PriorState) -> dict[str, Any]:
        """Makes the change, and restores the provider's prior state if it fails.

        `before` comes from `check`, so that a retry after a crash still knows what to go back to.
        """
        notes: list[str] = []
        if before == "enabled" and "enabled" not in self._request.settings:
            self._wanted = self._wanted.model_copy(update={"enabled": True})
        if not self._wanted.enabled:
            return self._store_disabled()
        try:
            # 1. The trial. A crash here can leave a live provider paused; the retry resumes it.
            if self._wanted.speaks_http:
                try_http_provider(self._wanted, self._registry.vault, self._message, self._say)
            elif self._message or not self._is_bound_as_wanted():
                self._pause()
                learnt = try_provider(self._wanted, self._message, self._say)
                self._wanted, notes = self._wanted.model_copy(update=learnt.keys), learnt.notes
            # 2. Topics and the entry. With no route, a new provider gets no traffic.
            changes, _ = self._registry.change(lambda config: self._with_provider(config, self._wanted))
            nodes = self._await_connections("bound", lambda state: state.is_up)
            self._say(f"{self._name} is bound on {', '.join(nodes)}.")
            # 3. The route.
            routed, version = self._registry.change(self._with_route)
        except BaseException:
            self._restore(before)
            raise
        await_nodes(self._kafka, version)
        self._say(_describe_changes(changes + routed, "Done"))
        self._warn_of_rivals()
        profile = as_profile(self._wanted, notes)
        self._say(f"Its habits, for the file that you apply, where `profile: {self._name}` uses them:\n{profile}")
        return {"provider": self._name, "nodes": nodes, "receipt_ids": self._wanted.receipt_ids, "profile": profile}

    def _store_disabled(self) -> dict[str, Any]:
        changes, version = self._registry.change(lambda old: self._with_route(self._with_provider(old, self._wanted)))
        await_nodes(self._kafka, version)
        self._say(_describe_changes(changes, "Done"))
        self._say(f"{self._name} is disabled, so its account was not tried. {_TO_ENABLE}")
        self._warn_of_rivals()
        profile = as_profile(self._wanted, [])
        return {"provider": self._name, "nodes": [], "receipt_ids": self._wanted.receipt_ids, "profile": profile}

    def _warn_of_rivals(self) -> None:
        if self._request.prefix:
            config = load(self._registry.database)
            for warning in outranked_routes(config, [route_to(config, self._name, self._request.prefix).name]):
                self._say(f"Warning: {warning}")

    def _with_provider(self, config: Config, provider: Provider) -> Config:
        return merge(config, document_of(provider), self._registry.vault, wall_ms())

    def _with_route(self, config: Config) -> Config:
        if not self._request.prefix:
            return config
        route = route_to(config, self._name, self._request.prefix)
        return merge(config, document_of(route), self._registry.vault, wall_ms())

    def _check_account(self, config: Config) -> None:
        """A second entry for one login would take a bind, and receipts, from the first."""
        ours = self._wanted
        for other in config.providers.values():
            same_login = (other.host, other.port, other.system_id) == (ours.host, ours.port, ours.system_id)
            both_bind = not ours.speaks_http and not other.speaks_http
            if both_bind and same_login and other.account_name != ours.account_name:
                differs = self._registry.vault.decrypt(other.password) != ours.password
                raise OperatorError(
                    f"{other.name} already binds to this host and port as {ours.system_id}"
                    f"{', with a different password' * differs}. Use the name {other.name} to update it. If the "
                    f'provider allows both, put "account": "{other.account_name}" in the settings.'
                )

    def _is_bound_as_wanted(self) -> bool:
        if self._stored is None or not self._stored.enabled:
            return False
        stored = self._stored.model_copy(update={"password": self._registry.vault.decrypt(self._stored.password)})
        same_login = all(getattr(stored, key) == getattr(self._wanted, key) for key in LOGIN_KEYS)
        if not same_login:
            return False
        rows = connections_of(self._name, load(self._registry.database), running_nodes(self._kafka))
        return all(row.state.is_up for row in rows)

    def _pause(self) -> None:
        """Disables a live provider, so that the trial bind does not exceed the binds that it allows."""
        if self._stored is not None:
            self._say(f"Unbinding {self._name} for the trial. Its messages wait, or take their route's next provider.")
            self._put(self._stored.model_copy(update={"enabled": False}))
            self._await_connections("disabled", lambda state: state is UnitState.DISABLED)

    def _restore(self, before: PriorState) -> None:
        if before != "absent" and self._stored is not None:
            self._put(self._stored.model_copy(update={"enabled": before == "enabled"}))
        elif not any(self._name in route.providers for route in load(self._registry.database).routes.values()):
            self._put(None)

    def _put(self, encrypted: Provider | None) -> None:
        """Replaces the provider's stored entry, or removes it if given None."""

        def edit(old: Config) -> Config:
            providers = {name: encrypted if name == self._name else entry for name, entry in old.providers.items()}
            kept = {name: entry for name, entry in providers.items() if entry}
            return settle(old, old.model_copy(update={"providers": kept}), Document(), wall_ms())

        self._registry.change(edit)

    def _await_connections(self, described: str, wanted: Callable[[UnitState], bool]) -> list[str]:
        """Waits for the stored configuration to bring every connection to a wanted state. Returns the node of each."""
        try:
            rows = await_connections(self._kafka, load(self._registry.database), self._name, wanted, _BIND_S)
        except ConnectionsNotReady as why:
            raise OperatorError(
                f"{self._name} was not {described} on the nodes within {_BIND_S} s: {why}. "
                "Check that the provider admits the nodes' addresses, and allows this many binds."
            ) from None
        return [row.node for row in rows if row.node]


def onboard_customer(
    settings: Settings, typed: Mapping[str, Any], secrets: Mapping[str, str], say: Callable[[str], None]
) -> dict[str, Any]:
    """Adds or updates a customer, and returns once every node accepts its login.

    `secrets` are the Connection's: the password, and perhaps a webhook_secret. Without any, the stored ones stay.
    """
    registry = Registry(settings)

    def edit(config: Config) -> Config:
        refuse_namesake("customers", name := typed["name"], config.customers)
        if (stored := config.customers.get(name)) is None:
            if not secrets:
                raise OperatorError(f"There is no customer {name} yet, so give the Connection with its password.")
            return merge(config, document_of(updated(Customer, None, typed, secrets)), registry.vault, wall_ms())
        replaced = replaced_secrets(registry, config, name, secrets)
        for key in replaced:
            say(f"The Connection holds a {key} that has been replaced since, so the present one is kept.")
        given = {key: value for key, value in secrets.items() if key not in replaced}
        known = revealed(stored, registry.vault)
        if _signs_with_its_password(stored, known.webhook_secret):
            # The copy goes, and is made again from the password if the customer still needs one.
            given = {"password": known.webhook_secret} | given
            known = known.model_copy(update={"webhook_secret": None})
        entry = updated(Customer, known, typed, given)
        if entry.webhook_secret == KEPT:
            raise OperatorError("Twilio's calls are signed with the password, so give the Connection that holds it.")
        return merge(config, document_of(entry), registry.vault, wall_ms())

    changes, version = registry.change(edit)
    say(_describe_changes(changes, "Done"))
    if behind := await_nodes(registry.kafka, version, 30):
        raise OperatorError(f"The customer is stored, but is not yet known on {', '.join(behind)}. See the node's log.")
    config = load(registry.database)
    if not config.customers[typed["name"]].enabled:
        say(f"{typed['name']} is suspended. {_TO_ENABLE}")
    routes = [name for name, route in config.routes.items() if route.customer in (None, typed["name"])]
    if not routes:
        say("No route takes this customer's messages yet. Run onboard_provider with a prefix.")
    return {"customer": typed["name"], "routes": routes}


def _signs_with_its_password(stored: Customer, secret: str | None) -> bool:
    """A Twilio customer's secret is by default a copy of its password, and must then change with that."""
    return stored.reply_style == "twilio" and password_matches(stored.password, (secret or "").encode())


def _describe_changes(changes: list[Change], heading: str) -> str:
    lines = [" ".join([c.action, c.section.removesuffix("s"), c.name, *(f"({d})" for d in c.details)]) for c in changes]
    return f"{heading}: {'; '.join(lines) or 'no change'}."
