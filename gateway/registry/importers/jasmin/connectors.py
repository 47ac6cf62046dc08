"""Turns Jasmin's SMPP client connectors into providers."""

from gateway.registry.importers.draft import NO_HOST, Draft, Values
from gateway.registry.importers.jasmin.keys import Keys
from gateway.registry.importers.jasmin.setup import Item, Setup

# Our key, Jasmin's, and its default. Its TON and NPI go on every submit, so their defaults are carried over too.
_NUMBERS = (
    ("source_ton", "src_ton", "2"),
    ("source_npi", "src_npi", "1"),
    ("destination_ton", "dst_ton", "1"),
    ("destination_npi", "dst_npi", "1"),
    ("address_ton", "bind_ton", None),
    ("address_npi", "bind_npi", None),
    ("protocol_id", "proto_id", None),
    ("enquire_link_seconds", "elink_interval", "30"),
    ("response_seconds", "res_to", "120"),
)
_STORE_AND_FORWARD = 3  # the esm_class of what its HTTP API sends
_RECEIPT_IDS = {"0": None, "1": "hex-to-decimal", "2": "decimal-to-hex"}
_LOGS = "a node has one log; `heliograph trace` shows one provider's PDUs"
_REBINDS = "a provider is always bound again, after pauses that grow"
_TIMERS = "response_seconds and enquire_link_seconds are the only timers"
_OF_MESSAGES = "Jasmin does not apply it to a request's message either"
_ADVICE = {
    "logfile": ("*.log", _LOGS),
    "logrotate": ("midnight", _LOGS),
    "loglevel": ("20", _LOGS),
    "con_loss_retry": ("yes", _REBINDS),
    "con_loss_delay": ("10", _REBINDS),
    "con_fail_retry": ("yes", _REBINDS),
    "con_fail_delay": ("10", _REBINDS),
    "bind_to": ("30", _TIMERS),
    "pdu_red_to": ("10", _TIMERS),
    "trx_to": ("300", _TIMERS),
    "requeue_delay": ("120", "a submit that fails for now is tried again after pauses that grow, up to max_tries"),
    "dlr_expiry": ("86400", "a receipt is awaited until the message's validity has ended"),
    "priority": ("0", f"{_OF_MESSAGES}; priority_flag sets it on every submit"),
    "validity": ("None", _OF_MESSAGES),
    "coding": ("0", f"{_OF_MESSAGES}; alphabet says what the provider's coding 0 is"),
    "ripf": ("0", "replace_if_present_flag is always 0"),
    "def_msg_id": ("0", "sm_default_msg_id is always 0"),
}


def read_connectors(setup: Setup, draft: Draft) -> dict[str, Values]:
    """Adds the providers, and returns their entries by cid."""
    entries = {cid: _add(draft.name("providers", cid), item, draft) for cid, item in setup["smppccm"].items()}
    return {cid: entry for cid, entry in entries.items() if entry is not None}


def _add(name: str, item: Item, draft: Draft) -> Values | None:
    keys, described = Keys(item, draft.notes), item.is_described
    keys.values["name"] = name
    keys.take("cid")
    if not described:
        keys.note("cid", f"a table does not show its login; capture `smppccm -s {name}` too", matters=True)
    keys.put("host", keys.take("host", "127.0.0.1" if described else None), "host")
    keys.carry("port", "port", "2775")
    keys.put("system_id", keys.take("username", "smppclient" if described else None), "username")
    password = keys.take("password", "password" if described else None)
    keys.put("password", password if password and password.isascii() and password.isprintable() else None, "password")
    keys.put("system_type", keys.take("systype"), "systype")
    keys.put("address_range", keys.take("addr_range"), "addr_range")
    bind_type = (keys.take("bind") or "transceiver").lower()
    keys.put("bind_type", None if bind_type == "transceiver" else bind_type, "bind")
    if (keys.take("ssl") or "no").lower() != "no":
        keys.put("tls", True, "ssl")
        keys.note("ssl", "unlike Jasmin, we check the provider's certificate; a private one needs tls_ca_file")
    keys.put("rate", keys.rate("submit_throughput", "1"), "submit_throughput")
    if described and "submit_throughput" not in item.values:
        keys.note("submit_throughput", "it has Jasmin's default throughput, so rate is 1 a second; raise it if you may")
    for ours, theirs, default in _NUMBERS:
        keys.carry(ours, theirs, default)
    for key in ("address_ton", "address_npi"):
        if keys.values.get(key) == 0:  # as in every listing, and our default too
            del keys.values[key]
    keys.values["messaging_mode"] = _STORE_AND_FORWARD
    if sender := keys.take("src_addr"):  # of a message that has none
        keys.put("rewrite_sender", [{"match": "^$", "to": sender}], "src_addr")
    bases = keys.take("dlr_msgid") or "0"
    keys.put("receipt_ids", _RECEIPT_IDS.get(bases, bases), "dlr_msgid")
    keys.values |= {"source_format": "as-sent", "destination_format": "as-sent"}
    if (keys.take("logprivacy") or "no").lower() == "no":
        keys.values["keep_receipt_text"] = True  # for the `text` of a level 2 callback
    if not item.enabled:
        keys.values["enabled"] = False
    keys.list_the_rest(_ADVICE)
    stand_ins = {"host": NO_HOST, "port": 2775, "system_id": "unknown", "password": "unknown"}
    return draft.add("providers", keys.values, keys.origins, stand_ins=stand_ins)
