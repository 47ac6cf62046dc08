"""The Markdown table that `make bench` prints."""

from statistics import median


def row(measure, result, target="", met=None):
    print(f"| {measure} | {result} | {target} | {'' if met is None else 'met' if met else '**missed**'} |", flush=True)


def spread(values, form="{:,.0f}", unit="/s"):
    """The median, then the lowest and the highest."""
    return f"{form.format(median(values))}{unit} ({form.format(min(values))} to {form.format(max(values))})"


def whole(measures):
    """No figure is given for a run that lost or repeated anything."""
    for measure in measures:
        assert (measure.lost, measure.duplicated, measure.receipts_missing) == (0, 0, 0), measure
    return measures
