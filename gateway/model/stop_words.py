"""Recognises STOP and START in a reply, in the ways that people type them. No I/O."""

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from typing import Annotated, Final, NamedTuple

from pydantic import AfterValidator, Field

MAX_OWN_WORDS: Final = 50
# Only the beginning of a reply is read: a signature or a complaint may follow the word.
_READ_CHARACTERS = 200
_READ_CLAUSES = 5


class Wish(Enum):
    """What a handset asks for."""

    STOP = auto()
    START = auto()


class _Language(NamedTuple):
    """One language's words, each list separated by commas."""

    stop: str  # count as the whole reply, or as its first line
    start: str
    polite: str = ""  # are passed over, before or after the word


# STOP and START hold in every language, since carriers and regulators print them everywhere.
_EVERYWHERE = _Language(stop="stop,stopall", start="start,unstop", polite="ok,sms")
_LANGUAGES: Final = {
    "en": _Language(
        stop="unsubscribe,unsuscribe,unsub,cancel,end,quit,optout,revoke,remove,remove me,stop it,stop2end,stop2stop",
        start="subscribe,resubscribe,optin",
        polite="please,pls,plz,thanks,thank you,thx,now,just",
    ),
    "ar": _Language(stop="توقف,إيقاف,قف,إلغاء,إلغاء الاشتراك", start="ابدأ,اشتراك", polite="من فضلك,شكرا"),
    "da": _Language(stop="afmeld,frameld", start="tilmeld", polite="tak"),
    "de": _Language(
        stop="stopp,ende,abmelden,abmeldung,abbestellen,austragen", start="anmelden", polite="bitte,danke,sofort"
    ),
    "es": _Language(
        stop="baja,alto,parar,para,detener,cancelar,salir,fin,no más,darme de baja",
        start="alta,iniciar,comenzar",
        polite="por favor,gracias,ya",
    ),
    "fi": _Language(stop="lopeta,seis,peru", start="aloita", polite="kiitos"),
    "fr": _Language(
        stop="arrêt,arrête,arrêter,arrêtez,désabonner,désabonnement,désinscrire,désinscription,annuler,fin",
        start="démarrer,débuter,nonarrêt",
        polite="svp,stp,s'il vous plaît,merci",
    ),
    "hi": _Language(stop="बंद,बंद करो,रोको,रोकें,band karo", start="शुरू", polite="कृपया"),
    "id": _Language(stop="berhenti,unreg,batal", start="mulai", polite="tolong,terima kasih"),
    "it": _Language(
        stop="basta,fine,annulla,cancella,cancellami,disiscrivi,disiscrivimi",
        start="inizia,iscrivimi",
        polite="per favore,grazie",
    ),
    "ja": _Language(stop="停止,配信停止,解除,ストップ", start="開始,再開,配信再開"),
    "ko": _Language(stop="수신거부,거부,중지", start="시작,수신동의"),
    "nl": _Language(stop="afmelden,uitschrijven,stoppen,uit", start="aanmelden,aan", polite="aub,svp,graag,bedankt"),
    "no": _Language(stop="stopp,avmeld,slutt", start="påmeld", polite="takk"),
    "pl": _Language(stop="koniec,rezygnuję,rezygnacja,wypisz", start="zapisz", polite="proszę,dziękuję"),
    "pt": _Language(
        stop="sair,parar,pare,cancelar,descadastrar,remover",
        start="voltar,iniciar,começar",
        polite="por favor,obrigado,obrigada",
    ),
    "ru": _Language(stop="стоп,отписаться,отписка,отмена", start="старт,подписаться", polite="пожалуйста,спасибо"),
    "sv": _Language(stop="stopp,stoppa,avsluta,avregistrera", start="starta", polite="tack"),
    "sw": _Language(stop="acha,sitisha,ondoa", start="anza", polite="tafadhali,asante"),
    "tr": _Language(stop="iptal,ret,red,dur", start="başla", polite="lütfen"),
    "uk": _Language(stop="стоп,відписатися,відмова", start="старт,підписатися", polite="будь ласка,дякую"),
    "zh": _Language(stop="退订,退訂,拒收,取消,停止,td", start="订阅,訂閱,开始,開始", polite="请,請"),
}
LANGUAGES: Final = tuple(sorted(_LANGUAGES))

# After STOP or UNSUBSCRIBE, these make a request of a longer reply: "Stop texting me", but not "Stop by at six".
_FIRM = ("stop", "stopp", "unsubscribe")
_OBJECTS = re.compile(
    r"(all|these|this|the|your|text(s|ing)?|txt(s|ing)?|messag(es?|ing)|msgs?|send(ing)?|contacting|spam(ming)?"
    r"|me|my|number|to|from|us|list|pub|promos?|marketing|[0-9]{3,})"
)
_SURE_OBJECTS = {"texting", "txting", "messaging", "sending", "contacting", "spamming"}  # whatever follows them
# Clauses that ask for it in plain English. Like STOP, they count whichever languages are chosen.
_REQUEST = re.compile(
    r"(stop|quit) (texting|txting|messaging|contacting|spamming)( .*)?"
    r"|(remove|take|unsubscribe|delete) (me|my number|this number) (off|from)( \w+){0,3} lists?"
    r"|(do not|don t|dont|never) (text|txt|message|contact) (me|this number)( again| any ?more)?"
    r"|no more (texts|txts|messages|msgs)|opt me out|i (want|wish|would like) to (unsubscribe|opt out)"
)
_SENTENCE_END = re.compile(r"[\n\r!?]|[.,;](?=\s)")
_ASCII_WORD = re.compile(r"[a-z0-9]+")


@lru_cache(maxsize=64)  # one reply is read several times, and by each customer that shares its number
def words_of(text: str) -> tuple[str, ...]:
    """Without letter case, accents, width, punctuation or emoji."""
    if text.isascii():
        return tuple(_ASCII_WORD.findall(text.lower()))
    kept = []
    # One character can decompose into eighteen.
    for character in unicodedata.normalize("NFKD", text)[: 2 * _READ_CHARACTERS].casefold().replace("ı", "i"):
        category = unicodedata.category(character)
        if category[0] in "LN" or category == "Mc":
            kept.append(character)
        elif category not in ("Mn", "Cf"):
            kept.append(" ")
    return tuple("".join(kept).split())


def _squeezed(words: Iterable[str]) -> str:
    """As one word, so that "opt-out", "opt out" and "S T O P" need no entries."""
    return "".join(words)


class Vocabulary:
    """The words of one choice of languages, with a customer's own."""

    def __init__(self, languages: Iterable[str], stop: Iterable[str] = (), start: Iterable[str] = ()) -> None:
        chosen = [_EVERYWHERE, *(_LANGUAGES[code] for code in languages)]
        # Later ones win, so a customer's own words can give a language's word the other meaning.
        listed = [
            (Wish.START, [word for language in chosen for word in language.start.split(",")]),
            (Wish.STOP, [word for language in chosen for word in language.stop.split(",")]),
            (Wish.START, start),
            (Wish.STOP, stop),
        ]
        self._wishes = {_squeezed(words_of(word)): wish for wish, words in listed for word in words}
        polite = {" ".join(words_of(word)) for language in chosen for word in language.polite.split(",") if word}
        self._polite = re.compile(rf"(?<!\S)({'|'.join(sorted(polite, key=len, reverse=True))})(?!\S)")

    def wish_in(self, text: str) -> Wish | None:
        text = text[:_READ_CHARACTERS].strip()
        if wish := self._wish(text):
            return wish
        # "Stop. I never asked for this", or a word above a signature. "Cancel, I am ill" may be about an appointment.
        first_line, clauses = text.splitlines()[:1], _SENTENCE_END.split(text)[:_READ_CLAUSES]
        if first_line and first_line[0] != text and (wish := self._wish(first_line[0])):
            return wish
        words = self._words(clauses[0])
        if words and words[0] in _FIRM:
            rest = words[1:]
            if all(map(_OBJECTS.fullmatch, rest)) or rest[0] in _SURE_OBJECTS:
                return Wish.STOP
        return Wish.STOP if any(_REQUEST.fullmatch(" ".join(self._words(one))) for one in clauses) else None

    def _words(self, text: str) -> list[str]:
        return self._polite.sub(" ", " ".join(words_of(text))).split()

    def _wish(self, text: str) -> Wish | None:
        if wish := self._wishes.get(_squeezed(words_of(text))):
            return wish
        word = _squeezed(dict.fromkeys(self._words(text)))  # "stop stop stop"
        return self._wishes.get(word) or (Wish.STOP if re.fullmatch(r"s+t+[o0]+p+", word) else None)


@lru_cache(maxsize=1024)
def vocabulary(languages: tuple[str, ...], stop: tuple[str, ...], start: tuple[str, ...]) -> Vocabulary:
    return Vocabulary(languages, stop, start)


def _language(value: str) -> str:
    code = re.split(r"[-_]", value.lower())[0]
    if code not in _LANGUAGES:
        raise ValueError(
            f"there are no words for {value[:20]!r}; choose from {', '.join(LANGUAGES)}, or list them in opt_out_words"
        )
    return code


def _word(value: str) -> str:
    if not words_of(value):
        raise ValueError("a word needs a letter or a digit")
    return value


Languages = Annotated[tuple[Annotated[str, AfterValidator(_language)], ...], Field(max_length=MAX_OWN_WORDS)]
OwnWords = Annotated[
    tuple[Annotated[str, Field(max_length=60), AfterValidator(_word)], ...], Field(max_length=MAX_OWN_WORDS)
]
