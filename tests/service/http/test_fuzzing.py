"""No job runs here, so the webhooks that the fuzzer invents are never called.

FUZZ_EXAMPLES=100 makes a longer run.
"""

import os
import socket
import threading
from contextlib import contextmanager

import pytest
import schemathesis
import uvicorn
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.service.harness import sha

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "4"))
REAL = {"name": "digits", "model": "digits", "ref": "2", "version": "2", "old": "1", "new": "2"}
REAL |= {"sha256": sha(1), "base": sha(1), "result": sha(2), "id": 1, "attempt": 1}


@contextmanager
def listening(app):
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.long
def test_schemathesis_finds_no_server_error(start, new_backend):
    service = start(device_rate=0, gateway_rate=0, **new_backend())
    service.push(1, 2)
    device = service.device("digits")
    service.roll_out()
    device.poll()
    tokens = {"admin": service.token, "device": device.api.token}
    tokens |= {role: service.caller(role).token for role in ("gateway", "enrolment")}
    schema = schemathesis.openapi.from_dict(service.app.openapi())
    operations = [result.ok() for result in schema.get_all_operations()]
    # What deletes or revokes comes last, so that the rest meet real rows.
    operations.sort(key=lambda o: o.method == "delete" or o.path.endswith(("revoke", "token")))
    with listening(service.app) as url:
        for operation in operations:
            roles = operation.definition.raw.get("x-roles", ["admin"])
            fuzz(operation, url, next(tokens[role] for role in tokens if role in roles))


def fuzz(operation, url, token):
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.one_of(operation.as_strategy(generation_mode=m) for m in GenerationMode), st.booleans()
    )
    def check(case, names_real_things):
        for values in case.path_parameters, case.body:
            if names_real_things and isinstance(values, dict):
                values.update({key: REAL[key] for key in REAL if key in values})
        response = case.call(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120
        )
        case.validate_response(response, checks=[not_a_server_error, response_schema_conformance])

    check()
