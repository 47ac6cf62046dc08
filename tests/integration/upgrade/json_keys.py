"""The keys in what the commands print with `--json`."""

# Which keys these hold depends on the traffic. tests/unit/interface checks the audit's two by their types.
_VARYING = {"customer_binds", "top_errors", "figures", "counters"}


def keys_of(value, path=""):
    """Each as a path, such as `.nodes[].id`."""
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, f"{path}[]")}
    if isinstance(value, dict) and path.rpartition(".")[2] not in _VARYING:
        return {key for name, item in value.items() for key in (f"{path}.{name}", *keys_of(item, f"{path}.{name}"))}
    return set()


async def printed_keys(command_line, peers, customer, prefix):
    """Runs every command that has `--json`, but `report` from what is stored. Sends two messages for the customer."""
    printed = {}
    for name, options in (("send", []), ("send --wait", ["--wait"])):
        message = peers.message(customer, prefix)
        addresses = ["--customer", customer.name, "--from", customer.number, "--to", message.handset]
        printed[name] = await command_line.json("send", message.text, *addresses, *options)
    printed["messages ID"] = await command_line.json("messages", printed["send --wait"]["id"])
    for command in (
        "messages",
        "status",
        "dead-letters list",
        "report --stored --from yesterday",
        "bench --messages 9",
    ):
        printed[command] = await command_line.json(*command.split())
    printed["audit"] = await command_line.json("audit", check=False)  # it may find fault, as with a provider down
    keys = {command: keys_of(value) for command, value in printed.items()}
    assert all(keys.values()), printed
    return {f"{command}: {key}" for command, found in keys.items() for key in found}
