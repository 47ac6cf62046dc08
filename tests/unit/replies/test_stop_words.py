import pytest
from pydantic import ValidationError

from gateway.model.stop_words import Wish, vocabulary
from tests.unit.builders import customer

STOPS = [
    "STOP", "stop", " Stop. ", "STOP!!!", "'STOP'", '"stop"', "*STOP*", "S T O P", "S.T.O.P", "stoooop", "ST0P",
    "ＳＴＯＰ", "\u200eSTOP", "STOP 🛑", "stop stop stop", "Please stop", "stop pls", "Stop, thank you", "STOP ALL",
    "stopall", "Unsubscribe", "unsubscribe me please", "Opt-out", "opt out", "CANCEL", "End", "quit", "Revoke",
    "Remove me", "STOP 61234", "Stop texting me", "Please stop sending me these offers", "Stop. I never asked for this",
    "STOP\nSent from my phone", "Cancel\r\n-- Ann", "Remove me from your list", "take me off this list",
    "Do not text me", "Don't text me again", "don’t contact me", "No more texts", "unsuscribe", "STOP, I SAID",
    "I want to unsubscribe", "Wrong number, stop texting me", "Stop2End", "opt me out", "stopp",
]  # fmt: skip
OTHERS = [
    "", "  ", "🛑", "yes", "no", "OK", "please", "Stop by at six", "The bus stop", "Don't stop", "nonstop", "stopwatch",
    "Cancel my appointment", "Cancel, I am ill", "end of May suits me", "Start at nine?", "Don't stop texting me",
    "Do not text me before nine", "I don't want to unsubscribe", "Stop is at the corner", "No more pain", "baja",
]  # fmt: skip


def wish(text, *languages, stop=(), start=()):
    return vocabulary(languages or ("en",), stop, start).wish_in(text)


def test_stop_is_understood_as_people_type_it():
    assert [text for text in STOPS if wish(text) is not Wish.STOP] == []


def test_a_reply_that_only_has_such_a_word_in_it_is_no_wish():
    assert [text for text in OTHERS if wish(text)] == []


def test_start_undoes_it():
    assert {wish(text) for text in ("START", "start.", "Unstop", "Start please", "opt in", "subscribe")} == {Wish.START}


@pytest.mark.parametrize(
    ("language", "text"),
    [("fr", "Arret svp"), ("fr", "ARRÊT"), ("es", "Baja, por favor"), ("de", "Bitte abmelden!"), ("tr", "İPTAL"),
     ("ru", "Стоп"), ("ar", "الغاء"), ("zh", "退订。"), ("ja", "ｽﾄｯﾌﾟ"), ("ko", "수신 거부"), ("hi", "बंद करो")],
)  # fmt: skip
def test_a_languages_words_count_where_it_is_chosen_and_stop_counts_in_all(language, text):
    assert [wish(text, language), wish("stop", language), wish(text)] == [Wish.STOP, Wish.STOP, None]


def test_a_customers_own_words_win():
    own = {"stop": ("no ta",), "start": ("yes", "cancel")}
    assert [wish(text, **own) for text in ("No, ta!", "YES", "cancel")] == [Wish.STOP, Wish.START, Wish.START]


def test_a_language_is_named_by_its_code():
    assert customer(opt_out=True, opt_out_languages=["pt-BR", "EN"]).opt_out_languages == ("pt", "en")
    with pytest.raises(ValidationError, match="no words for 'klingon'"):
        customer(opt_out=True, opt_out_languages=["klingon"])
