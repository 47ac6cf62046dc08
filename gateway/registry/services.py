"""What the registry does with customers' services: it checks the names in them, and encrypts their passwords."""

from collections.abc import Callable

from gateway.model.config import Config, Customer
from gateway.registry.document import Document


def service_problems(config: Config, document: Document) -> list[str]:
    problems = []
    for name, customer in config.customers.items():
        for at, service in enumerate(customer.services):
            if service.customer is None:
                continue
            if (other := config.customers.get(service.customer)) is None:
                why = f"there is no customer {service.customer}; name another, or remove this service"
            elif any(one.customer for one in other.services):
                why = f"{other.name} passes replies on too, and a reply is passed on once; name the last customer"
            else:
                continue
            problems.append(document.locate(("customers", name, "services", at, "customer"), why))
    return problems


def service_warnings(document: Document) -> list[str]:
    """Only if the file has providers is a name that it lacks likely to be a mistake."""
    providers = document.entries["providers"].values()
    if any(provider.kind == "kannel" for provider in providers):
        return []  # its replies name the links behind it
    known = {name for p in providers for name in (p.name, p.account, p.smsc_id)}
    return [
        f"The service {service.label} of {customer.name} takes replies from {', '.join(unknown)}, "
        "and this file has no such provider."
        for customer in (document.entries["customers"].values() if known else ())
        for service in customer.services
        if (unknown := [name for name in service.providers if name not in known])
    ]


def with_sealed_services(customer: Customer, stored: object, seal: Callable[[str, str | None], str]) -> Customer:
    """`seal` gets a password, and the stored form of that of the service at the same place."""
    if not any(service.password for service in customer.services):
        return customer
    before = dict(enumerate(s.password for s in stored.services)) if isinstance(stored, Customer) else {}
    services = tuple(
        service.model_copy(update={"password": seal(service.password, before.get(at))}) if service.password else service
        for at, service in enumerate(customer.services)
    )
    return customer.model_copy(update={"services": services})
