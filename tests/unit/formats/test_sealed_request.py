"""An HTTP provider's entry as it is stored, and the token that its provider was given, hold in every later release."""

from gateway.model.config import Provider
from gateway.registry.secrets import Vault
from gateway.runtime.settings import Settings

VAULT = Vault(Settings(secret_key="k" * 32))
REQUEST_1 = (
    '{"name":"acme","password":"gAAAAABrL6dfJNf9vcMchjOuCjFjND2wLCFcQL29qeyF6kCyKoD7kT8BfIkb8gzIhhLTArY6omE-JKGb7Sy'
    'bvINIdMIdReK7cg==","kind":"kannel","host":"a.example","port":443,"system_id":"","url":"https://a.example","use'
    'rname":"us","callback_url":"https://sms.example","sealed_request":"gAAAAABrL6dfs3PJ69x1PUsqjggRgGyENWH_qlEvIDP'
    "ITB69SuI8wXD6wHPMgVMIsJqUQELNYtYmPAG0HOX-rgyj5icH6hkNyWhXOmsWwG4u_WE9pX7vktQx7Yqkh5pdJj0H9WcIfQNgMvS6WhA7_2VzC"
    'elFgqF2vrRQQtWPSwthhoMVIEcm70rsjvkcTYugUrqiaq-NdnO4m-Wc0ZeYTPkiTPgr_MOO68awR6m_XdcsifFBFsUZhtk="}'
)


def test_a_stored_request_opens():
    entry = VAULT.reveal(Provider.model_validate_json(REQUEST_1))
    assert (entry.url, entry.headers, entry.password) == ("https://a.example/s", {"X-Key": "hush"}, "pw")


def test_a_callback_token_stays_the_same():
    assert VAULT.callback_token(Provider.model_validate_json(REQUEST_1)) == "2efa5f61e820be4091a2b3eb9b791df1"
