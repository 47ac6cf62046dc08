"""The keys that are not entries of ours: those that become the nodes' settings, and those that are only listed."""

from fnmatch import fnmatchcase

from gateway.registry.importers.kannel.site import Site, is_restriction
from gateway.registry.importers.notes import Notes

_LOGS = "nodes log to standard error, and `heliograph messages` finds any message; nothing to do"
_BOXES = "there are no boxes to connect; nothing to do"
_STORE = "Kafka and the database store messages and receipts; let the old Kannel finish what it holds"
_WAP = "WAP is not offered; keep a Kannel for it if it is used"
_TEXT = "texts are sent as they come; have the application do this"
_RETRIES = "the gateway retries by its own rules; nothing to do"
_NO_LIST = "a list is not fetched; put its numbers in allowed_prefixes, denied_prefixes or an opt-out list"
_READ_KINDS = ("core", "smsbox", "smsc", "sendsms-user", "sms-service", "smpp-tlv", "opensmppbox", "smppbox")

# (kinds of group, keys, what to do, whether it changes who may send or where messages go). The first that fits counts.
_ADVICE = (
    ("*", "log-* access-log* syslog-*", _LOGS, False),
    ("wap* wtls ppg test-ppg radius-acct", "*", _WAP, False),
    ("core", "wapbox-* wdp-* udp-*", _WAP, False),
    ("ota-*", "*", "over-the-air settings are not offered; send them as binary messages", False),
    ("*-connection dlr-db store-db", "*", _STORE, False),
    ("core", "store-* dlr-*", _STORE, False),
    ("modems", "*", "no modem uses it; nothing to do", False),
    ("sqlbox", "*", "sqlbox is not offered; an application that writes to its table must call sendsms instead", True),
    ("core smsbox *smppbox", "box-* smsbox-* bearerbox-* *smppbox-id use-smppboxid", _BOXES, False),
    ("core", "admin-*-ip", "/status asks for its password from every address; limit it at the firewall", False),
    ("core", "admin-*", "of the administration only /status is offered; use the `heliograph` command", False),
    ("core", "http-proxy-*", "no proxy is used; let the nodes reach those addresses directly", True),
    ("core smsbox", "ssl-* *-ssl", "for HTTPS, set HELIOGRAPH_HTTPS_LISTEN and the nodes' certificate", False),
    ("core", "sms-resend-*", "set max_tries for each provider if 5 does not suit", False),
    ("core", "*queue-l*", "set max_queued for each customer if you need a limit", False),
    ("core", "sms-combine-*", "the parts of a reply are always joined; nothing to do", False),
    ("*", "white-list black-list *-list-sender *-list-receiver", _NO_LIST, True),
    ("core", "*-list-*", "set allowed_senders or denied_senders for each provider, and a customer's own lists", True),
    ("core smsbox", "http-* max-pending-requests", _RETRIES, False),
    ("smsbox", "reply-*", "a failed call is repeated, and no such text is sent; nothing to do", False),
    ("smsbox", "sendota-url xmlrpc-url", "only sendsms is offered; change the applications that use this", True),
    ("smsbox", "global-sender mo-recode sendsms-chars immediate-*", "no user or service needs it", False),
    ("smsbox-route", "*", "all replies now go to one list of services; use to_prefixes and providers there", True),
    ("smsc-route", "*", "write it as a route, by customer, sender and prefix", True),
    ("smsc", "reroute*", "replies are not sent on to a provider; give them to a service that does it", True),
    ("smsc", "my-number", "a reply keeps the recipient that the provider gives; check what services expect", True),
    ("smsc", "preferred-smsc-id-regex", "Kannel ignores it too; add a route with `requested` if you want it", False),
    ("smsc", "connect-allow-ip", "providers' calls are known by a token; nothing to do", False),
    ("smsc", "reconnect-delay connection-timeout max-error-count", _RETRIES, False),
    ("smsc", "validityperiod", "set HELIOGRAPH_DEFAULT_VALIDITY_HOURS, or a validity in each request", False),
    ("smsc", "alt-addr-charset", "addresses are sent in ASCII; try a sender that has @, $ or _", False),
    ("smsc", "our-port our-receiver-port", "a bind's own port is not fixed; ask the provider if it cares", False),
    ("smsc", "smsc-admin-id", "commands take the provider's name; nothing to do", False),
    ("smsc", "generic-*", "describe the provider's calls under reply and receipt", False),
    ("sendsms-user", "name", "the customer is known by its username, also in %n; nothing to do", False),
    ("sendsms-user sms-service", "header footer split-* prefix suffix omit-empty alt-charset", _TEXT, False),
    ("sms-service", "forced-smsc default-smsc", "an answer leaves as its reply came; see forced_provider", True),
    ("sms-service", "dlr-*", "no receipts are reported for answers; send those that need one by sendsms", False),
    ("sms-service", "*-regex accepted-account", "the service takes more replies now; use providers and prefixes", True),
    ("*smppbox", "enable-pam pam-acl", "logins are not checked by PAM; add each as a customer", True),
)  # fmt: skip


def note_settings(notes: Notes, site: Site) -> None:
    """What lets a node stand on Kannel's ports and paths."""
    for group, port_key, interface_key in (
        (site.smsbox, "sendsms-port", "sendsms-interface"),
        (site.core, "admin-port", "admin-interface"),
    ):
        if port := group.integer(port_key):
            interface = (group.word(interface_key) or "*").replace("*", "0.0.0.0")
            notes.setting("HELIOGRAPH_EXTRA_HTTP_LISTEN", f"{interface}:{port}")
    if (path := site.smsbox.word("sendsms-url")) and path != "/cgi-bin/sendsms":
        notes.setting("HELIOGRAPH_SENDSMS_PATHS", path)
    if key := next((key for key in ("status-password", "admin-password") if key in site.core), None):
        line = site.core.lines[key]
        line.is_read = True
        notes.setting("HELIOGRAPH_STATUS_PASSWORD", f"<the {key} of line {line.origin.line}>")
    if port := next(filter(None, (box.integer(f"{box.kind}-port") for box in site.smpp_boxes)), None):
        notes.setting("HELIOGRAPH_SMPP_LISTEN", f"0.0.0.0:{port}")


def note_unread(site: Site) -> None:
    if len(site.all("smsbox")) == 1 and not site.smpp_boxes and not site.all("sqlbox"):
        for route in site.all("smsbox-route"):
            for key in route.lines if route.peek("smsbox-id") == site.smsbox.peek("smsbox-id") else ():
                route.note(key, "it leads to the only smsbox, whose services now get every reply; nothing to do")
    for group in site.groups:
        for key in [key for key, line in group.lines.items() if not line.is_read]:
            advice, matters = _advice(group.kind, key)
            group.note(key, advice, matters=matters)


def _advice(kind: str, key: str) -> tuple[str, bool]:
    for kinds, keys, advice, matters in _ADVICE:
        if any(fnmatchcase(kind, k) for k in kinds.split()) and any(fnmatchcase(key, k) for k in keys.split()):
            return advice, matters
    if kind not in _READ_KINDS:
        return "its group is of a kind that is not known; mend that line if it is misspelt", True
    return "it has no counterpart here; see whether anything relies on it", is_restriction(key)
