from gateway.audit.checks.holds import check_holds
from gateway.model.bulk_orders import Hold
from gateway.model.selections import Selection
from tests.unit.builders import HOUR_MS, NOW_MS


def test_a_hold_becomes_a_warning_after_an_hour():
    selection = Selection(customer="shop", country="IS")
    holds = [Hold(f"h{hours}", selection, NOW_MS - hours * HOUR_MS, "ana", "Pumping.") for hours in (3, 0)]
    old, new = check_holds(holds, NOW_MS)
    assert (old.severity, new.severity) == ("warning", "info")
    assert old.summary == "ana has held the messages of customer shop, to IS for 3 h: Pumping."
    assert "heliograph release h3" in old.action
