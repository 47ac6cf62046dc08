"""Countries as price lists name them. A name is matched exactly, but for case, accents and the order of its words."""

import re
import unicodedata
from functools import cache

import phonenumbers
import pycountry

# The usual names that ISO 3166 lacks.
_ALSO = {
    "AC": "Ascension, Ascension Island",
    "AE": "UAE",
    "AG": "Antigua",
    "BA": "Bosnia",
    "BN": "Brunei",
    "BQ": "Bonaire, Caribbean Netherlands",
    "CD": "DR Congo, DRC, Democratic Republic of Congo, Congo Kinshasa, Congo Dem Rep",
    "CG": "Congo Brazzaville",
    "CI": "Ivory Coast",
    "CV": "Cape Verde",
    "FK": "Falkland Islands",
    "FM": "Micronesia",
    "GB": "UK, Great Britain",
    "KP": "North Korea",
    "KR": "South Korea",
    "LA": "Laos, Laos PDR, Lao PDR",
    "MF": "Saint Martin",
    "MK": "Macedonia",
    "MM": "Burma",
    "MO": "Macau",
    "NL": "Holland",
    "PS": "Palestine, Palestinian Territory, Palestinian Territories",
    "RU": "Russia",
    "SH": "Saint Helena",
    "SX": "Sint Maarten",
    "SZ": "Swaziland",
    "TA": "Tristan da Cunha",
    "TL": "East Timor",
    "TR": "Turkey",
    "US": "U.S., U.S.A.",
    "VA": "Vatican, Vatican City",
    "VC": "Saint Vincent",
    "VI": "US Virgin Islands",
    "XK": "Kosovo",
}


def _plain(name: str) -> frozenset[str]:
    unaccented = "".join(ch for ch in unicodedata.normalize("NFKD", name) if not unicodedata.combining(ch))
    found = re.findall(r"\w+", unaccented.casefold().replace(".", ""))
    if len(found) > 1:  # alone, AND is Andorra
        found = ["saint" if word == "st" else word for word in found if word not in ("the", "and", "of")]
    return frozenset(found)


@cache
def _countries() -> dict[frozenset[str], str]:
    names = {code: code for code in phonenumbers.SUPPORTED_REGIONS}
    for country in pycountry.countries:
        for kind in ("alpha_3", "name", "official_name", "common_name"):
            if country.alpha_2 in phonenumbers.SUPPORTED_REGIONS and (name := getattr(country, kind, None)):
                names[name] = country.alpha_2
    names |= {name: code for code, others in _ALSO.items() for name in others.split(", ")}
    return {_plain(name): code for name, code in names.items()}


@cache
def country_named(name: str) -> str | None:
    """The two-letter code for a name, or for a code of two or three letters."""
    return _countries().get(_plain(name[:100]))


def name_of_country(code: str) -> str:
    """In English. A code that is not known is its own name."""
    country = pycountry.countries.get(alpha_2=code)
    return str(getattr(country, "common_name", country.name)) if country else _ALSO.get(code, code).split(", ")[0]
