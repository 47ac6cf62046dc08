"""The Markdown table that `make bench` prints."""


def row(measure, result, target="", met=None):
    print(f"| {measure} | {result} | {target} | {'' if met is None else 'met' if met else '**missed**'} |", flush=True)
