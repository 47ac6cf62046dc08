"""A broker like a managed one: TLS, logins by OAuth tokens from an issuer of its own, and ACLs."""

import base64
import dataclasses
import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from gateway.kafka import clients
from gateway.local.broker import broker_service
from gateway.local.processes import Processes
from tests.integration.certificates import make_certificate

CLIENT, SECRET = "heliograph", "oauth-s3cr3t"
_OAUTH = "org.apache.kafka.common.security.oauthbearer"


def _base64(value):
    octets = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(octets).decode().rstrip("=")


class Issuer(ThreadingHTTPServer):
    """An OAuth server with one client."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url, self.key = f"http://127.0.0.1:{port}", rsa.generate_private_key(65537, 2048)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def keys(self):
        modulus = self.key.public_key().public_numbers().n.to_bytes(256)
        return {"keys": [{"kty": "RSA", "kid": "1", "alg": "RS256", "n": _base64(modulus), "e": "AQAB"}]}

    def token(self):
        now = int(time.time())
        claims = {"sub": CLIENT, "iss": self.url, "aud": "kafka", "scope": "kafka", "iat": now, "exp": now + 3600}
        signed = f"{_base64({'alg': 'RS256', 'kid': '1'})}.{_base64(claims)}"
        signature = self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return {"access_token": f"{signed}.{_base64(signature)}", "token_type": "Bearer", "expires_in": 3600}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, self.server.keys())

    def do_POST(self):
        form = self.rfile.read(int(self.headers["content-length"]))
        login = base64.b64decode(self.headers["authorization"].split()[1]).decode()
        known = login == f"{CLIENT}:{SECRET}" and b"scope=kafka" in form
        self._answer(*(200, self.server.token()) if known else (401, {"error": "invalid_client"}))

    def _answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class GuardedKafka:
    """It takes five ports from `port`. Only `admin`, on a listener of its own, has any right to begin with."""

    def __init__(self, folder, port):
        self.data, self._port = folder / "kafka" / "data", port
        self._issuer, self._processes = Issuer(port + 4), Processes(folder / "elsewhere")
        certificate, key = make_certificate(folder)
        self._authorities = folder / "authorities"
        self._authorities.mkdir()
        (self._authorities / "ours.pem").write_text(certificate.read_text())
        subprocess.run(["openssl", "rehash", self._authorities], check=True)
        listeners = f"CLIENT://127.0.0.1:{port},INTERNAL://127.0.0.1:{port + 1}"
        login = "listener.name.client.oauthbearer.sasl"
        properties = {
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{port + 2}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@127.0.0.1:{port + 2}",
            "listener.security.protocol.map": "CLIENT:SASL_SSL,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "INTERNAL",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.url": self._issuer.url,
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": self._issuer.url,
            f"{login}.jaas.config": f"{_OAUTH}.OAuthBearerLoginModule required;",
            f"{login}.server.callback.handler.class": f"{_OAUTH}.OAuthBearerValidatorCallbackHandler",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": key.read_text(),
            "ssl.keystore.certificate.chain": certificate.read_text(),
        }
        service = broker_service("kafka", folder / "kafka", properties, f"127.0.0.1:{port + 3}")
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self._issuer.url}"
        self._service = dataclasses.replace(service, environment={"JAVA_TOOL_OPTIONS": allowed})

    @property
    def client_settings(self):
        """As `Platform` takes them."""
        return {
            "kafka_bootstrap_servers": f"127.0.0.1:{self._port}",
            "kafka_security_protocol": "sasl_ssl",
            "kafka_ssl_ca_location": self._authorities,
            "kafka_sasl_mechanism": "OAUTHBEARER",
            "kafka_sasl_oauthbearer_method": "oidc",
            "kafka_sasl_oauthbearer_token_endpoint_url": f"{self._issuer.url}/token",
            "kafka_sasl_oauthbearer_client_id": CLIENT,
            "kafka_sasl_oauthbearer_client_secret": SECRET,
            "kafka_sasl_oauthbearer_scope": "kafka",
            "kafka_sasl_oauthbearer_extensions": "logicalCluster=one",
        }

    def admin(self):
        return clients.admin({"bootstrap.servers": f"127.0.0.1:{self._port + 1}"}, 60)

    def start(self):
        self._processes.start(self._service)
        self._processes.await_ready(self._service)

    def kill(self):
        self._processes.stop(["kafka"], 0)

    def close(self):
        self.kill()
        self._issuer.shutdown()
        self._issuer.server_close()
