"""Invoiced months as a release stored them. Installations hold such rows: add cases, and never edit one."""

from decimal import Decimal

import msgspec

from gateway.reports.invoices.books import Summary
from gateway.reports.invoices.margin import MarginRow
from gateway.reports.invoices.statements import Line, Section, Statement


def test_statement_1():
    text = (
        '{"type":"statement/1","customer":"shop","generation":1,"after":2,"last":3,"sections":[{"currency":"EUR",'
        '"opening":4,"closing":9,"lines":[{"kind":"refund","amount":5,"adjusts":"2026-02","at":6,"detail":"cancelled",'
        '"country":"GB","price":7,"messages":8,"segments":10}]}],"problems":["why"]}'
    )
    counts = {"price": 7, "messages": 8, "segments": 10}
    line = Line(kind="refund", amount=5, adjusts="2026-02", at=6, detail="cancelled", country="GB", **counts)
    section = Section(currency="EUR", opening=4, closing=9, lines=[line])
    expected = Statement(customer="shop", generation=1, after=2, last=3, sections=[section], problems=["why"])
    assert msgspec.json.decode(text, type=Statement) == expected


def test_invoice_month_1():
    text = (
        '{"type":"invoice-month/1","month":"2026-03","closed":true,"as_of":1,"margin":[{"customer":"shop",'
        '"provider":"acme","country":"GB","adjustment":true,"currency":"EUR","messages":2,"segments":3,'
        '"revenue":"0.21","cost":"0.12","below_cost_segments":4,"uncharged_segments":5,"unpriced_segments":6,'
        '"unconverted_segments":7}],"rates":{"USD/EUR":"0.9"},"gaps":["why"],"events_read":{"0":[8,9]}}'
    )
    row = MarginRow("shop", "acme", "GB", True, "EUR", 2, 3, Decimal("0.21"), Decimal("0.12"), 4, 5, 6, 7)
    rest = {"rates": {"USD/EUR": Decimal("0.9")}, "gaps": ["why"], "events_read": {0: (8, 9)}}
    assert msgspec.json.decode(text, type=Summary) == Summary(
        month="2026-03", closed=True, as_of=1, margin=[row], **rest
    )
