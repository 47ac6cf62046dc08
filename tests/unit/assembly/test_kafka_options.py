from spark_apps.kafka import java_settings


def test_a_login_becomes_a_jaas_line_whatever_the_password_holds():
    given = {"security.protocol": "sasl_ssl", "sasl.mechanisms": "SCRAM-SHA-512"}
    assert java_settings(given | {"sasl.username": "gateway", "sasl.password": 'a"b\\c'}) == {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required "
        'username="gateway" password="a\\"b\\\\c";',
    }


def test_certificates_travel_as_text():
    assert java_settings({"ssl.ca.pem": "CA", "ssl.certificate.pem": "CERT", "ssl.key.pem": "KEY"}) == {
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": "CA",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.certificate.chain": "CERT",
        "ssl.keystore.key": "KEY",
    }


def test_other_settings_pass_through_except_those_that_spark_refuses():
    assert java_settings({"client.rack": "a", "group.id": "mine"}) == {"client.rack": "a"}


def test_a_folder_of_authorities_travels_as_text_with_each_certificate_once(tmp_path):
    one, two = (f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----" for body in ("AAAA", "BBBB"))
    (tmp_path / "a.pem").write_text(f"# ours\n{one}\n")
    (tmp_path / "b.pem").write_text(two)
    (tmp_path / "0123abcd.0").symlink_to("a.pem")
    (tmp_path / "dangling.0").symlink_to("gone.pem")
    (tmp_path / "store.jks").write_bytes(b"\xfe\xed")
    assert java_settings({"ssl.ca.location": str(tmp_path)})["ssl.truststore.certificates"] == f"{one}\n{two}"


def test_oauths_client_credentials_become_a_jaas_line_and_leave_no_secret_outside_it():
    oauth = {"client.id": "me", "client.secret": "s3cr3t", "scope": "kafka", "extensions": "pool=a,cluster=b"}
    given = {f"sasl.oauthbearer.{name}": value for name, value in oauth.items()} | {"https.ca.pem": "C\nA"}
    package = "org.apache.kafka.common.security.oauthbearer"
    assert java_settings(given | {"sasl.mechanism": "OAUTHBEARER"}) == {
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.login.callback.handler.class": f"{package}.OAuthBearerLoginCallbackHandler",
        "sasl.jaas.config": f'{package}.OAuthBearerLoginModule required clientId="me" clientSecret="s3cr3t" '
        'scope="kafka" ssl.truststore.certificates="C\\nA" extension_pool="a" extension_cluster="b" '
        'ssl.truststore.type="PEM";',
    }
