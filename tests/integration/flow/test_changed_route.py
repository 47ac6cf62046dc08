"""Somebody changes a route for the worse. The operator finds out who, and gets the old one back."""

import json

import yaml

from tests.integration.platform import until
from tests.integration.scene import texts


async def test_a_changed_route_is_traced_to_its_author_and_taken_back(scene, tmp_path):
    good, wrong = await scene.smsc(), await scene.smsc()
    await scene.apply(scene.customer(), scene.provider(good), scene.provider(wrong), scene.route(good, prefix="44"))
    await scene.bound(good, wrong)
    assert (await scene.status(await scene.send("before")))["status"] == "delivered"

    # The export applies as it is. Only this scene's part is used, as other tests change the platform too.
    exported = (await scene.cli("config", "export")).stdout
    assert scene.password not in exported
    ours = {s: [e for e in found if e["name"].startswith(scene.name)] for s, found in yaml.safe_load(exported).items()}
    file = tmp_path / "ours.yaml"
    file.write_text(yaml.safe_dump(ours))
    assert (await scene.cli("apply", file)).stdout == "No changes.\n"

    # A slip in the prefix is warned of.
    ours["routes"][0]["prefix"] = "43"
    file.write_text(yaml.safe_dump(ours))
    warned = (await scene.cli("apply", file, "--dry-run")).stderr
    assert f"Destinations in use would have no route, or none to a provider that sends: 1 of {scene.name}" in warned

    # Somebody points the route elsewhere, and afterwards the customer's password is replaced.
    ours["routes"][0] |= {"prefix": "44", "providers": [wrong.name]}
    file.write_text(yaml.safe_dump(ours))
    await scene.cli("apply", file, "--note", "cheaper", environment={"HELIOGRAPH_AUTHOR": "night shift"})
    former, scene.password = scene.password, "rotated"
    await scene.apply(scene.customer())
    await scene.send("astray")
    await until(lambda: texts(wrong) == ["astray"])

    culprit, first = json.loads((await scene.cli("config", "history", f"routes/{scene.name}", "--json")).stdout)
    assert (culprit["author"], culprit["way"], culprit["note"]) == ("night shift", "heliograph apply", "cheaper")
    difference = f"~ update route {scene.name} (providers: ['{good.name}'] -> ['{wrong.name}'])\n"
    assert difference in (await scene.cli("config", "diff", first["version"], culprit["version"])).stdout

    only = [f"--only={section}/{scene.name}" for section in ("routes", "customers")]
    done = (await scene.cli("config", "rollback", first["version"], *only)).stdout
    assert f"--with-secrets restores the earlier ones too: customer {scene.name}." in done
    assert (await scene.status(await scene.send("after", node=2)))["status"] == "delivered"
    assert (texts(good), texts(wrong)) == (["before", "after"], ["astray"])
    assert (await scene.http("GET", "/v1/messages/none", login=f"{scene.name}:{former}")).status == 401
    latest = (await scene.cli("config", "history", scene.name, "--limit", "1")).stdout
    assert "by heliograph config rollback" in latest
    assert f"back to version {first['version']}." in latest
