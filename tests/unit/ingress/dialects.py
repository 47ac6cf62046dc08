"""Jasmin's and Twilio's dialects on a port of their own, in front of the `servers` fixture's writer."""

from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.jasmin.dialects import jasmin_dialects
from gateway.ingress.http.server import HttpServer
from gateway.ingress.http.twilio.api import TwilioApi
from gateway.ingress.logins import Logins
from gateway.model.records import decode_delivery


class Dialects:
    def __init__(self, servers):
        self.servers, intake = servers, servers.intake
        gatherer, logins = Gatherer(intake), Logins(servers.live)
        twilio = TwilioApi(intake, gatherer, logins, servers.lookups, servers.cancellations, "sealed {}".format)
        self._http = HttpServer([*jasmin_dialects(intake, gatherer, logins), twilio])
        intake.balances.follow({}.get)

    async def __aenter__(self):
        await self.servers.listen("dialects", self._http)
        self.connection = await self.servers.connect("dialects")
        self.ask = self.connection.ask
        return self

    async def __aexit__(self, *_):
        self.servers.writer.release()
        await self._http.close()

    @property
    def stored(self):
        """Every message and delivery that was written."""
        return [decode_delivery(record[2]) for records in self.servers.writer.writes for record in records]
