"""Puts Jasmin's three dialects together."""

from gateway.ingress.http.dialect import Dialect
from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.jasmin.plain import QuestionsApi, SendApi
from gateway.ingress.http.jasmin.rest import RestApi
from gateway.ingress.http.jasmin.service import Service
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Logins


def jasmin_dialects(intake: Intake, gatherer: Gatherer, logins: Logins) -> tuple[Dialect, ...]:
    """They are three because each spells its errors in another way."""
    service = Service(intake, gatherer)
    return SendApi(service, logins), QuestionsApi(service, logins), RestApi(service, logins)
