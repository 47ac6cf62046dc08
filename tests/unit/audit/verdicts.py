def told(findings):
    return [(finding.severity, finding.check, finding.summary) for finding in findings]


def only(findings, severity, check, *words):
    """There is just one finding, it says all the words, and it says what to do."""
    findings = list(findings)
    assert [found[:2] for found in told(findings)] == [(severity, check)], told(findings)
    assert all(word in findings[0].summary for word in words), findings[0].summary
    return findings[0].action
