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
