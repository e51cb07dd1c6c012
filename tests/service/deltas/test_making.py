from concurrent.futures import ThreadPoolExecutor

import pytest

from blobtool.delta import apply, read_header
from service.core.errors import Unavailable
from service.core.store import blob_key
from service.jobs import patches as making
from service.jobs.dispatch import dispatch, renew_lease
from tests.service.harness import blob, refused, sha

DELTA = f"/v1/deltas/{sha(1)}/{sha(2)}"


@pytest.fixture
def service(service):
    service.push(1, 2)
    return service


def test_a_patch_is_pending_and_then_served_for_each_profile(service):
    asked = [(DELTA, {}), (DELTA, {"window": 4096}), (f"/v1/deltas/none/{sha(2)}", {})]
    for path, query in asked:
        answer = service.send("GET", path, **query)
        assert (answer.status_code, answer.headers["retry-after"]) == (202, "1")
    service.run_jobs()
    patches = [service.send("GET", path, **query).content for path, query in asked]
    shapes = [(header.base, header.window) for header in map(read_header, patches)]
    assert shapes == [(sha(1), 0), (sha(1), 4096), (None, 0)]
    assert apply(blob(1).data, patches[0]) == apply(None, patches[2]) == blob(2).data
    refused(service.send("GET", DELTA, window=3), 422, "power of two")
    refused(service.send("GET", f"/v1/deltas/{sha(3)}/{sha(2)}"), 404, sha(3))


def test_200_simultaneous_requests_to_two_processes_queue_one_job(service, start):
    both, jobs = [service, start(**service.settings)], {}
    with ThreadPoolExecutor(200) as pool:
        answers = list(pool.map(lambda one: one.send("GET", DELTA).status_code, both * 100))
        list(pool.map(lambda one: dispatch(one.context, lambda _, due: jobs.update(due)), both * 4))
    assert set(answers) == {202} and len(jobs) == 1


def test_a_clock_that_is_set_back_keeps_no_job_waiting_and_no_dead_worker_alive(service):
    service.send("GET", DELTA)
    renew_lease(service.context, "dead")
    assert renew_lease(service.context, "live") == {"dead", "live"}
    service.now -= 3600
    assert renew_lease(service.context, "live") == {"live"}
    queued = []
    for _ in range(2):
        dispatch(service.context, lambda kind, _: queued.append(kind))
    assert queued == ["deltas"]


def test_an_outage_of_the_store_loses_no_job_and_adds_no_version(service, monkeypatch):
    def full(*_):
        raise Unavailable("no space")

    service.send("GET", DELTA)
    with monkeypatch.context() as outage:
        outage.setattr(service.context.store, "put", full)
        refused(service.send("POST", "/v1/models/digits/versions", content=blob(3).data), 503)
        service.run_jobs()
    service.run_jobs()
    assert service.send("GET", DELTA).status_code == 200
    assert service.get("/v1/models/digits")["versions"] == 2


def test_a_damaged_base_means_a_full_image_until_it_is_uploaded_again(service):
    service.context.store.put(blob_key(sha(1)), blob(3).data)
    device = service.device()
    service.pin(device, 2)
    assert device.poll() is None and device.update()["kind"] == "full"
    refused(service.send("GET", DELTA), 422, "damaged")
    service.push(1)
    service.now += making.RETRY_FAILED_SECONDS
    assert service.send("GET", DELTA).status_code == 202
    service.run_jobs()
    assert service.send("GET", DELTA).status_code == 200
