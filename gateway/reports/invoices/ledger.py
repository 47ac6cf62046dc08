"""Reads how far the ledger has got with each account, which shows whether its newest entries are missing."""

from gateway.billing.account_log import is_account_key
from gateway.billing.records import decode_account
from gateway.kafka.blocking import Kafka
from gateway.queues.subqueues import SEPARATOR
from gateway.reports.invoices.statements import AccountId, Standing


def ledger_standings(kafka: Kafka) -> dict[AccountId, Standing]:
    """Of every account, those of removed customers included."""
    standings: dict[AccountId, Standing] = {}
    for record_key, value in kafka.read_compacted(kafka.topics.checkpoints).items():
        queue, _, key = record_key.decode(errors="replace").rpartition("@")[0].partition(SEPARATOR)
        if queue.rpartition("/")[0] == kafka.topics.accounts and is_account_key(key):
            customer, _, generation = key.partition("/")
            account, state = AccountId(customer, int(generation)), decode_account(value)
            # Each of an account's owners has left a state, and any of them was true once.
            if state.entries > standings.get(account, Standing()).number:
                balances = {currency: purse.balance for currency, purse in state.purses.items()}
                standings[account] = Standing(state.entries, balances)
    return standings
