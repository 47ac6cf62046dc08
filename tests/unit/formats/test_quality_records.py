import pytest
from msgspec import msgpack

from gateway.model import quality as q
from gateway.model.records import encode
from tests.unit.formats.test_records import extends

DEMOTION = q.Demotion("acme", "GB", "shop", floor=0.5, since=5, rate=0.25, overdue=0.75, sample=200)
ALARM = q.Alarm("shop", "TJ", "new-country", "992", since=5, last_at=6, messages=50, hold="h1")
FIGURES = q.Figures(5, [q.Figure("acme", "GB", 9, 0.5, 0.25, None, 1.0)], [q.Doubt("acme", "GB", "shop", 50, 0.0, 0.5)])
HABITS = q.Habits(generation=1, messages=20, countries={"GB": q.CountryUse(5, 6, 20, is_usual=True)})
SAMPLES = [
    (
        q.decode_picture,
        q.Picture(7, (DEMOTION,), (ALARM,)),
        "94a9706963747572652f31079198a461636d65a24742a473686f70cb3fe000000000000005cb3fd0000000000000cb3fe800"
        "0000000000ccc89198a473686f70a2544aab6e65772d636f756e747279a3393932050632a26831",
    ),
    (
        q.decode_adopted,
        q.Adopted((DEMOTION,)),
        "92a961646f707465642f319198a461636d65a24742a473686f70cb3fe000000000000005cb3fd0000000000000cb3fe80000"
        "00000000ccc8",
    ),
    (
        q.decode_figures,
        FIGURES,
        "94b17175616c6974792d666967757265732f31059197a461636d65a2474209cb3fe0000000000000cb3fd0000000000000c0"
        "cb3ff00000000000009196a461636d65a24742a473686f7032cb0000000000000000cb3fe0000000000000",
    ),
    (q.decode_habits, HABITS, "94a86861626974732f31011481a2474294050614c3"),
]


@pytest.mark.parametrize(("decode", "value", "stored"), SAMPLES, ids=lambda given: type(given).__name__)
def test_what_was_stored_is_read_with_the_same_meaning_and_only_added_to(decode, value, stored):
    assert decode(bytes.fromhex(stored)) == value
    assert extends(msgpack.decode(encode(value)), msgpack.decode(bytes.fromhex(stored)))


def test_observations_are_the_json_that_spark_reads():
    row = q.Observation("acme", "GB", "shop", 1, 2, 3, 4, 5, 6, 7, [8])
    assert q.encode_observations(q.Observations([row])) == (
        b'{"type":"observations/1","rows":[{"provider":"acme","country":"GB","customer":"shop","slot":1,'
        b'"sent":2,"delivered":3,"failed":4,"delay_ms":5,"used":6,"read_to":7,"numbers":[8]}]}'
    )
