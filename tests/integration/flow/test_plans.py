"""A plan that is imported by network sets what real nodes charge."""

from gateway.model.plan import Plan

O2, VODAFONE = "447802000001", "447700900123"


async def test_a_customer_pays_its_plans_price_for_the_network(scene, tmp_path):
    async def price(number):
        answer = await scene.http("GET", f"/v1/price?to={number}")
        return answer.body["price"], answer.body["currency"]

    await scene.apply(Plan(name=scene.name))
    await scene.start(customer={"plan": scene.name, "prices": {"FR": "0.5"}})
    rates, networks = tmp_path / "rates.csv", tmp_path / "networks.csv"
    rates.write_text("MCC;MNC;Price (EUR)\n234;10;0,03\n234;15;0,04\n208;1;0,09\n")
    networks.write_text("prefix,mccmnc\n447802,23410\n")

    assert "each country's dearest price" in (await scene.cli("prices", "import", scene.name, rates, "--plan")).stdout
    assert [await price(number) for number in (O2, "33612345678")] == [("0.04", "EUR"), ("0.50", "EUR")]
    await scene.cli("prices", "networks", networks)
    try:
        assert [await price(number) for number in (O2, VODAFONE)] == [("0.03", "EUR"), ("0.04", "EUR")]
    finally:
        await scene.cli("prices", "networks", "--clear")
