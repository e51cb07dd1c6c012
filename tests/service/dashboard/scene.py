"""A fleet with a past, made through the API from the example models. Its devices are simulated."""

import numpy as np

from blobtool.blob import derive, load_blob
from tests.service import harness
from tests.service.harness import Caller, Device, update_all
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
HOUR, DAY = 3600, 86400
SITES = "berlin", "lyon", "osaka", "porto"
OPERATORS = "FULLY_CONNECTED", "SOFTMAX"
SELF_TEST_FAILED = 91


def weights(blob):
    return {
        tensor.name: np.frombuffer(tensor.data.of(blob.data), np.float32).reshape(tensor.shape)
        for tensor in blob.tensors
    }


def accuracies(blob):
    """On the example's test images, of which every second one is slanted."""
    test, values = np.load(EXAMPLES / "digits-test.npz"), weights(blob)
    x = test["x"]
    for n in 1, 2, 3:
        x = np.maximum(x, 0) @ values[f"dense{n}/weights"].T + values[f"dense{n}/bias"]
    right = x.argmax(axis=1) == test["y"]
    return [f"upright={right[::2].mean():.3f}", f"slanted={right[1::2].mean():.3f}"]


def blend(old, new, share):
    before, after = weights(old), weights(new)
    mixed = {name: before[name] + share * (after[name] - before[name]) for name in before}
    return derive(old, {tensor: mixed[tensor.name].tobytes() for tensor in old.tensors})


def add_device_with_two_models(service):
    """d0 runs kws in its first partition, and version 1 of digits in its second."""
    service.post("/v1/models/kws/versions", content=harness.blob(4).data)
    device, actives = service.device(), {"kws": harness.sha(4), "digits": harness.sha(1)}
    both = [{"name": name, "active": sha, "slot_size": 1 << 20} for name, sha in actives.items()]
    device.api.put("/v1/d/status", {"abilities": device.abilities() | {"partitions": both}})


class Scene:
    """Rollout 1 has completed, 2 has halted, and 3 is running."""

    def __init__(self, service, count):
        self.service, self.blobs = service, {}
        self.add_versions()
        self.devices = [self.add_device(number) for number in range(count)]
        self.complete_one()
        self.train_on(self.awake[0])
        self.halt_one()
        self.start_one()

    def add_versions(self):
        first, tuned = (load_blob(EXAMPLES / f"digits-v{n}.tflite") for n in (1, 2))
        for label, blob, parent, notes in [
            ("v1", first, None, "Trained on upright digits."),
            ("v1.1", blend(first, tuned, 0.5), "v1", "Halfway to the fine-tune."),
            ("v2-rc", blend(first, tuned, 1.5), "v1.1", "Past the fine-tune, as an experiment."),
            ("v2", tuned, "v1.1", "The last layer, fine-tuned on slanted digits."),
        ]:
            self.blobs[label] = blob
            about = {"label": label, "notes": notes, "metric": accuracies(blob)}
            about |= {"parent": parent} if parent else {}
            self.service.post("/v1/models/digits/versions", content=blob.data, **about)
            self.service.now += DAY
        quantized = (EXAMPLES / "digits-int8-v1.tflite").read_bytes()
        self.service.post("/v1/models/digits-int8/versions", content=quantized, label="v1")

    def add_device(self, number):
        site = SITES[number % len(SITES)]
        name, tags = f"{site}-{number // len(SITES) + 1:03}", [site]
        tags += ["pilot"] if number % 5 == 2 else []
        self.service.post("/v1/devices", {"name": name, "tags": tags})
        api = Caller(self.service.http, self.service.post(f"/v1/devices/{name}/token")["token"])
        firmware = {"runtime": "tflite-micro", "format": "tflite", "operators": OPERATORS}
        partition = {"address": 0x9000_0000, "slot_size": 16384 if number % 40 == 9 else 1 << 20}
        device = Device(self.service, api, name, None, partition=partition, **firmware)
        device.model = self.blobs["v1"].data
        device.send_status()
        return device

    @property
    def awake(self):
        return [device for number, device in enumerate(self.devices) if number % 30 != 5]

    def roll_out(self, label, name, phases, **more):
        phases = [{"percent": percent} for percent in phases]
        plan = {"model": "digits", "version": label, "name": name, "phases": phases}
        self.service.post("/v1/rollouts", plan | more)
        self.service.run_jobs()

    def complete_one(self):
        self.roll_out("v1.1", "First fix for slanted digits", [100], target={"any_tags": SITES[:3]})
        update_all(self.devices)
        self.service.tick()
        self.service.tick(2 * DAY)

    def train_on(self, device):
        trained = blend(self.blobs["v1.1"], self.blobs["v2"], 0.3)
        device.api.post("/v1/d/trained", content=trained.data, base=device.active, samples=480)

    def halt_one(self):
        self.roll_out("v2-rc", "Experiment on the pilots", [50, 100], target={"tags": ["pilot"]})
        offers = [(device, offer) for device in self.awake if (offer := device.poll())]
        for number, (device, offer) in enumerate(offers):
            if number % 3:
                device.install(offer)
                device.report(offer, "confirmed")
            else:
                device.report(offer, "reverted", code=SELF_TEST_FAILED)
        self.service.tick()
        self.service.tick(3 * HOUR)

    def start_one(self):
        halt = {"metrics": [{"name": "confidence", "better": "higher", "min_devices": 1}]}
        plan = {"target": {"exclude_tags": ["pilot"]}, "halt": halt}
        self.roll_out("v2", "Slanted digits", [10, 60, 100], **plan)
        self.report_confidence(0)
        update_all(self.awake)
        for minutes in 1, 2, 3:
            self.report_confidence(minutes)
            self.service.tick(60)
        self.service.tick(600)
        for number, device in enumerate(self.awake):
            device.update("downloading" if number % 6 == 1 else "confirmed")
        self.service.tick(20)

    def report_confidence(self, step):
        for device in self.awake:
            usual = 0.91 if device.active == self.blobs["v2"].sha256 else 0.84
            metrics = {"confidence": usual + 0.01 * (step % 2)}
            device.api.post("/v1/d/readings", {"sha256": device.active, "metrics": metrics})
