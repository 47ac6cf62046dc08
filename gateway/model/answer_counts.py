"""The record by which nodes share how many automatic answers a handset has had."""

from typing import Final

from msgspec import msgpack

from gateway.model.records import Record

PAUSE_MS: Final = 3_600_000  # without an answer, after which a handset's count begins again


class AnswerCount(Record, tag="answer-count/1"):
    """A record on `answer-counts`: a handset's automatic answers from one customer, since their last pause."""

    customer: str
    pair: int  # a hash of the two
    count: int
    at: int
    reply_id: str  # of the reply that was answered last


decode_answer_count = msgpack.Decoder(AnswerCount).decode
