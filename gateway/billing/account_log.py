"""One partition of `customer-accounts` as a queue, with its accounts as checkpoints. No I/O, no clock.

Each account and each top-up's reference has a checkpoint of its own, written only when it changes, so an idle customer
costs nothing. They are stored before the partition's. After a crash between the two, an account is ahead of the
partition's frontier, and `Account.next_offset` says which records it already has.
"""

from gateway.billing.balances import stored_name
from gateway.billing.records import (
    Account,
    AccountRecord,
    Reference,
    TopUp,
    account_key,
    decode_account,
    decode_account_record,
    decode_reference,
    reference_key,
)
from gateway.model.records import Record
from gateway.queues.backlog import PartitionQueue, checkpoint_name
from gateway.queues.checkpoints import StoredCheckpoints


def is_account_key(key: str) -> bool:
    return key.count("/") == 1


class AccountLog(PartitionQueue[AccountRecord]):
    """The records and accounts of the customers that hash to one partition.

    An account is read from `saved` when it is first needed. That may be a state which a former owner stored late. It is
    as good as our own, since every owner makes the same of the same records, and stores the effects first.
    """

    def __init__(self, topic: str, partition: int, saved: StoredCheckpoints) -> None:
        super().__init__(topic, partition, saved.latest(checkpoint_name(topic, partition)), decode_account_record)
        self._saved = saved
        self._accounts: dict[str, Account] = {}
        self._references: dict[str, Reference] = {}
        self._changes = 0
        self._unstored: dict[str, tuple[int, Record]] = {}  # key -> the number of its last change, and its value
        self._storing: dict[int, int] = {}  # a checkpoint's serial number -> the last change that it has

    def account(self, key: str) -> Account:
        account = self._accounts.get(key)
        if account is None:
            value = self._stored(key)
            account = self._accounts[key] = decode_account(value) if value else Account()
        return account

    def note_change(self, key: str, value: Record) -> None:
        self._changes += 1
        self._unstored[key] = self._changes, value
        self.changed = True

    def is_first_use(self, offset: int, top_up: TopUp) -> bool:
        """Whether this record is the one that has its reference. Also remembers that."""
        key, use = reference_key(top_up), Reference(offset=offset, top_up=top_up)
        first = self._references.get(key) or (decode_reference(value) if (value := self._stored(key)) else None)
        if first is None:
            first = self._references[key] = use
            self.note_change(key, use)
        return first == use

    def take_checkpoints(self, read_before_ms: int, serial: int) -> list[tuple[str, Record]]:
        """References go first: an account that is stored has passed its top-ups, and would never store them."""
        self._storing[serial] = self._changes
        keys = sorted(self._unstored, key=is_account_key)
        own = [(stored_name(self.topic, self.partition, key), self._unstored[key][1]) for key in keys]
        return [*own, *super().take_checkpoints(read_before_ms, serial)]

    def confirm(self, serial: int) -> None:
        if (stored := self._storing.get(serial)) is not None:
            self._storing = {later: change for later, change in self._storing.items() if later > serial}
            self._unstored = {key: entry for key, entry in self._unstored.items() if entry[0] > stored}

    def _stored(self, key: str) -> bytes | None:
        return self._saved.newest(stored_name(self.topic, self.partition, key))

    def _jump(self, offset: int, *, rewound: bool) -> None:
        super()._jump(offset, rewound=rewound)
        if rewound:  # new records will get offsets that accounts have passed
            for key in {*filter(is_account_key, self._saved.keys_in(self.name)), *self._accounts}:
                if (account := self.account(key)).next_offset > offset:
                    account.next_offset = offset
                    self.note_change(key, account)


def key_of(record: AccountRecord) -> str:
    return account_key(record.customer, record.generation)
