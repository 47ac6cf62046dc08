"""Says why a connection to a peer failed, and what usually mends it, in the same words for every protocol."""

import errno
import os
import socket
import ssl

# By OpenSSL's X509_V_ERR number.
_UNTRUSTED = "put its CA, and any intermediate that it does not send, in tls_ca_file"
_WRONG_NAME = "the certificate is for another name than {host}; use a name that it lists"
_CHECKS = {
    2: f"the certificate's issuer is not trusted; {_UNTRUSTED}",
    9: "the certificate is not yet valid; check this node's clock",
    10: "the certificate has expired; ask for a new one, and check this node's clock",
    18: "the certificate is self-signed, and not trusted; put it in tls_ca_file",
    19: f"the certificate's chain ends in a self-signed CA that is not trusted; {_UNTRUSTED}",
    20: f"the certificate's issuer is unknown; {_UNTRUSTED}",
    21: f"the certificate's issuer is unknown; {_UNTRUSTED}",
    62: f"host name mismatch: {_WRONG_NAME}",
    64: f"IP address mismatch: {_WRONG_NAME}",
}
_NOT_TLS = "the peer does not speak TLS on this port; check the port, or turn TLS off"
_OUR_CERTIFICATE = "the peer refused our client certificate; check tls_cert_file"
# By a part of OpenSSL's reason. The first that fits is used.
_HANDSHAKES = {
    "WRONG_VERSION_NUMBER": _NOT_TLS,
    "RECORD_LAYER_FAILURE": _NOT_TLS,
    "PACKET_LENGTH_TOO_LONG": _NOT_TLS,
    "UNKNOWN_PROTOCOL": _NOT_TLS,
    "CERTIFICATE_REQUIRED": "the peer wants a client certificate; set tls_cert_file",
    "ALERT_UNKNOWN_CA": _OUR_CERTIFICATE,
    "CERTIFICATE": _OUR_CERTIFICATE,
    "PROTOCOL": "no TLS version in common; we need TLS 1.2 or later",
    "HANDSHAKE_FAILURE": "the peer refused the handshake; it has no cipher in common, or wants tls_cert_file",
    "UNRECOGNIZED_NAME": "the peer does not serve the name {host}",
}
_FIREWALL = "a firewall may be dropping it, as when this node's address is not on the peer's allow list"
_SOCKET_ERRORS = {
    errno.ECONNREFUSED: "connection refused; nothing listens on that port, or a firewall rejects this node",
    errno.ETIMEDOUT: f"the connection timed out; {_FIREWALL}",
    errno.EHOSTUNREACH: "no route to the host; check the address, and any VPN",
    errno.ENETUNREACH: "no route to its network; check this node's routes, and any VPN",
    errno.ECONNRESET: "the connection was reset; the peer may not admit this node's address",
    errno.EMFILE: "this node has too many open files; raise its limit",
}


def explain_connect(error: BaseException, host: str, port: int, *, in_handshake: bool = False) -> str:
    """For an error from resolving, connecting or a TLS handshake. `in_handshake` says that TCP had connected."""
    if isinstance(error, ssl.SSLError):
        return explain_tls(error, host)
    if isinstance(error, socket.gaierror) and error.errno == socket.EAI_AGAIN:
        return f"the name {host} does not resolve: DNS does not answer; check the name, and this node's resolver"
    if isinstance(error, socket.gaierror | UnicodeError):
        return f"the name {host} does not resolve: name not found; check its spelling"
    if in_handshake:
        what = "timed out" if isinstance(error, TimeoutError) else "was cut off by the peer"
        return f"TLS failed: the handshake with {host}:{port} {what}; check that this port speaks TLS"
    number = errno.ETIMEDOUT if isinstance(error, TimeoutError) else getattr(error, "errno", None)
    if number in _SOCKET_ERRORS:
        return f"{host}:{port} is unreachable: {_SOCKET_ERRORS[number]}"
    return f"{host}:{port} is unreachable: {os.strerror(number) if number else str(error) or type(error).__name__}"


def explain_tls(error: ssl.SSLError, host: str) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        code, message = getattr(error, "verify_code", 0), getattr(error, "verify_message", error)
        known = _CHECKS.get(code, "").format(host=host)
        return f"TLS failed: {known or f'the certificate was not accepted: {message}'}"
    reason = str(getattr(error, "reason", None) or error)
    known = next((text for part, text in _HANDSHAKES.items() if part in reason), "").format(host=host)
    return f"TLS failed: {known or reason.lower().replace('_', ' ')}"
