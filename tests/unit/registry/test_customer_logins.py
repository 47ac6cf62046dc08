import pytest

from gateway.model.errors import OperatorError
from gateway.operations.configure import document_of
from gateway.registry import store
from gateway.registry.secrets import password_matches
from tests.unit.builders import customer


def test_a_password_keeps_its_hash_through_a_rotation_so_that_its_logins_hold(registry):
    def apply(**passwords):
        changes, _ = registry.apply(document_of(customer(**passwords)))
        return store.load(registry.database).customers["clinic"].passwords, [c.details for c in changes]

    (old,), _ = apply(password="old")
    (kept, new), details = apply(password="old", second_password="new")
    assert (kept, password_matches(new, b"new"), details) == (old, True, [("second_password changed",)])
    assert apply(password="old", second_password="new") == ((old, new), [])
    assert apply(password="new", second_password="old")[0] == (new, old)
    assert apply(password="new")[0] == (new,)


@pytest.mark.parametrize("other", [customer("bank"), customer("other", username="bank")])
def test_two_customers_cannot_log_in_under_one_name(registry, other):
    with pytest.raises(OperatorError, match="already logs in as bank"):
        registry.apply(document_of(other, customer(username="bank")))
