"""A RapidSMS site with its Kannel backend as its manual sets it up. It runs in a process of its own.

It is given its sendsms address and login. It prints its own address, sends each line of its input, answers "echo" as
RapidSMS's sample application does, and at the end of its input prints the delivery reports that it stored.
"""

import json
import sys
import threading
from wsgiref.simple_server import WSGIRequestHandler, make_server

import django
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application

database, sendsms_url, username, password, sender = sys.argv[1:]


class Quiet(WSGIRequestHandler):
    def log_request(self, code, size=None):
        print(json.dumps({"served": self.path.partition("?")[0], "status": int(code)}), flush=True)


server = make_server("127.0.0.9", 0, None, handler_class=Quiet)
address = f"http://127.0.0.9:{server.server_port}"
backend = {
    "ENGINE": "rapidsms.backends.kannel.KannelBackend",
    "sendsms_url": sendsms_url,
    "sendsms_params": {"smsc": "FAKE", "from": sender, "username": username, "password": password},
    "coding": 0,
    "charset": "utf-8",
    "encode_errors": "ignore",
    "delivery_report_url": address,
}
settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["*"],
    USE_TZ=False,
    ROOT_URLCONF="rapidsms.backends.kannel.urls",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}},
    INSTALLED_APPS=[
        "django.contrib.auth",
        "django.contrib.contenttypes",
        "rapidsms",
        "rapidsms.backends.kannel",
        "rapidsms.contrib.handlers",
    ],
    RAPIDSMS_HANDLERS=["rapidsms.contrib.echo.handlers.echo.EchoHandler"],
    INSTALLED_BACKENDS={"kannel-backend": backend},
)
django.setup()
call_command("migrate", run_syncdb=True, verbosity=0)

from rapidsms.backends.kannel.models import DeliveryReport  # noqa: E402 (models need the settings)
from rapidsms.router import lookup_connections, send  # noqa: E402

server.set_app(get_wsgi_application())
threading.Thread(target=server.serve_forever, daemon=True).start()
print(json.dumps({"address": address}), flush=True)
for line in sys.stdin:
    text, *handsets = json.loads(line)
    send(text, lookup_connections("kannel-backend", handsets))
print(json.dumps({"reports": list(DeliveryReport.objects.order_by("id").values_list("identity", "status", "smsc"))}))
