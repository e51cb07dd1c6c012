from device_agent.link import LinkError, Session
from tests.client.live import as_json
from tests.service.harness import blob, sha


def test_trained_weights_are_uploaded_once_and_bad_ones_stop_no_update(site):
    device = site.plug("d")
    trained = blob(4)
    device.save_local(trained.data, steps=40, samples=320)
    assert site.once(upload_trained=False)[0].trained == []
    assert [upload.sha256 for upload in site.once()[0].trained] == [trained.sha256]
    child = site.admin.versions.get("digits", trained.sha256)
    assert (child.parent, child.device, child.steps, child.samples) == (sha(1), "d", 40, 320)
    site.once()
    assert site.live.count("/d/trained") == 1
    assert as_json("blobtool versions list digits --origin device")[0]["sha256"] == trained.sha256

    device.save_local(b"no checkpoint")
    site.pin("d", 2)
    assert site.once()[0].problem is None and device.model() == blob(2).data
    assert any("trained weights were not taken" in line for line in site.log)


def test_children_are_merged_from_the_command_line(site):
    for number in 4, 5:
        site.plug(f"d{number}").save_local(blob(number).data, steps=1, samples=number)
    site.once()
    merged = as_json("blobtool versions merge digits 1 --label merged")
    assert (merged["origin"], merged["parent"], merged["label"]) == ("merge", sha(1), "merged")


def test_updates_come_before_weights_that_keep_changing(site, monkeypatch):
    def changed_meanwhile(*_):
        raise LinkError("the device saved its weights again while they were being read.")

    device = site.plug("d")
    site.pin("d", 2)
    device.save_local(blob(4).data)
    monkeypatch.setattr(Session, "pull", changed_meanwhile)
    site.once()
    assert device.model() == blob(2).data
