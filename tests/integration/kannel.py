"""Debian's Kannel, bound to one SMPP server, with its HTTP interface in front."""

import shutil
import socket
import subprocess
from urllib.parse import urlencode

from tests.integration.platform import until

_CONFIGURATION = """\
group = core
admin-port = {admin}
admin-interface = 127.0.0.1
admin-password = kannel
smsbox-port = {box}
smsbox-interface = 127.0.0.1
store-type = file
store-location = {folder}/store
dlr-storage = internal

group = smsc
smsc = smpp
smsc-id = peer
host = 127.0.0.1
port = {smsc}
transceiver-mode = true
smsc-username = {name}
smsc-password = {password}
system-type = ""
max-pending-submits = {window}
reconnect-delay = 1

group = smsbox
bearerbox-host = 127.0.0.1
sendsms-port = {http}
sendsms-interface = 127.0.0.1
mo-recode = true

group = sendsms-user
username = user
password = kannel
max-messages = 10
concatenation = true

group = sms-service
keyword = default
catch-all = true
max-messages = 0
get-url = "{get_url}"
"""


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Boxes:
    """The two boxes of the kannel.conf in `folder`, whose admin, smsbox and sendsms ports are in a row."""

    def __init__(self, folder, first_port):
        self.address, self.processes = f"127.0.0.1:{first_port + 2}", []
        self._folder, self._first_port = folder, first_port

    async def start(self, box, port):
        program = shutil.which(box) or shutil.which(box, path="/usr/sbin")
        assert program, "This needs Kannel: apt install kannel"
        with (self._folder / f"{box}.log").open("a") as log:
            command = [program, "-v", "3", self._folder / "kannel.conf"]
            self.processes.append(subprocess.Popen(command, stdout=log, stderr=log))
        await until(lambda: listens(port), 20)

    async def __aenter__(self):
        try:
            await self.start("bearerbox", self._first_port + 1)
            await self.start("smsbox", self._first_port + 2)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()


class Kannel(Boxes):
    def __init__(self, folder, first_port, *, smsc, name, password, callbacks="", get_url="", window=10):
        """It takes three ports. `callbacks` is the address that gets its replies, unless `get_url` is given."""
        super().__init__(folder, first_port)
        get_url = get_url or f"{callbacks}/mo?from=%p&text=%a"
        ports = {"admin": first_port, "box": first_port + 1, "http": first_port + 2, "smsc": smsc}
        peer = {"name": name, "password": password, "window": window, "get_url": get_url}
        (folder / "kannel.conf").write_text(_CONFIGURATION.format(folder=folder, **ports, **peer))

    @staticmethod
    def path(source, destination, text, **more):
        query = {"username": "user", "password": "kannel", "from": source, "to": destination, "text": text}
        return "/cgi-bin/sendsms?" + urlencode(query | more)
