"""The README's chart."""

_BARS = {
    "kannel": "Kannel, at its best",
    "smpp": "Heliograph, SMPP",
    "http": "Heliograph, HTTP",
    "sendsms": "Heliograph, sendsms",
    "batches": "Heliograph, HTTP batches",
    "kannel receipts": "Kannel, with receipts",
    "receipts": "Heliograph, with receipts",
    "kannel sustained": "Kannel, sustained",
    "sustained": "Heliograph, sustained",
}


def draw(rates):
    bars = [(key, label, rates[key]) for key, label in _BARS.items() if key in rates]
    scale, y, shapes = 400 / max(rate for _, _, rate in bars), 14, []
    for key, label, rate in bars:
        y += 36 if key.startswith("kannel") else 26
        colour = "#9aa4b0" if key.startswith("kannel") else "#d9822b"
        shapes += [
            f'<text x="186" y="{y}" text-anchor="end">{label}</text>',
            f'<rect x="196" y="{y - 14}" width="{rate * scale:.0f}" height="19" rx="2" fill="{colour}"/>',
            f'<text x="{204 + rate * scale:.0f}" y="{y}">{rate:,.0f}</text>',
        ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="670" height="{y + 20}" font-family="sans-serif" '
            'font-size="13" fill="#24292f">',
            '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
            '<text x="196" y="22" font-weight="bold">Messages a second that reach the provider</text>',
            *shapes,
            "</svg>\n",
        ]
    )
