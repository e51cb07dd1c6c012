"""What in a new OpenAPI schema would break a client of an old one. Additions break nothing.

Shapes are compared where routes use them, so their names are free to change.
"""

import math

UPPER = "maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"
LOWER = "minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"


def breaks(old, new):
    for path, methods in old["paths"].items():
        for method, route in methods.items():
            place = f"{method.upper()} {path}"
            if (now := new["paths"].get(path, {}).get(method)) is None:
                yield f"{place} is gone"
            else:
                yield from _route(_inlined(route, old), _inlined(now, new), place)


def _inlined(node, schema):
    if isinstance(node, list):
        return [_inlined(item, schema) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inlined(schema["components"]["schemas"][node["$ref"].rpartition("/")[2]], schema)
    return {key: _inlined(value, schema) for key, value in node.items()}


def _route(old, new, place):
    if not set(old.get("x-roles", [])) <= set(new.get("x-roles", [])):
        yield f"{place} lost a role"
    yield from _shape(_request(old), _request(new), f"{place} request", is_sent=True)
    yield from _shape(_answers(old), _answers(new), f"{place} answer", is_sent=False)


def _request(route):
    """Parameters and the body, as the keys of one object."""
    parts = {f"{part['in']}:{part['name']}": part for part in route.get("parameters", [])}
    body = route.get("requestBody", {})
    for kind, content in body.get("content", {}).items():
        parts[kind] = content | {"required": body.get("required")}
    return {
        "properties": {name: part.get("schema", {}) for name, part in parts.items()},
        "required": [name for name, part in parts.items() if part.get("required")],
    }


def _answers(route):
    shapes = {status: {} for status in route["responses"]}
    for status, answer in route["responses"].items():
        for kind, content in answer.get("content", {}).items():
            shapes[f"{status} {kind}"] = content["schema"]
    return {"properties": shapes}


def _shape(old, new, place, is_sent):
    """A request may come to take more kinds of value, and an answer to give fewer."""
    before, after = (
        {choice.get("type"): choice for choice in shape.get("anyOf", [shape])}
        for shape in (old, new)
    )
    if before.keys() - after.keys() if is_sent else after.keys() - before.keys():
        yield f"{place} changed its type"
    for kind in before.keys() & after.keys():
        yield from _of_one_type(before[kind], after[kind], place, is_sent)


def _of_one_type(old, new, place, is_sent):
    needed, needs = set(old.get("required", [])), set(new.get("required", []))
    for key in needs - needed if is_sent else needed - needs:
        yield f"{place}/{key} changed in whether it is required"
    if "enum" in new and not set(old.get("enum", [])) <= set(new["enum"]):
        yield f"{place} lost a value"
    if is_sent and _is_stricter(old, new):
        yield f"{place} has a stricter limit"
    for key, field in old.get("properties", {}).items():
        if key in new.get("properties", {}):
            yield from _shape(field, new["properties"][key], f"{place}/{key}", is_sent)
        else:
            yield f"{place}/{key} is gone"
    for key in "items", "additionalProperties":
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from _shape(old[key], new[key], f"{place}/*", is_sent)


def _is_stricter(old, new):
    return any(new.get(key, math.inf) < old.get(key, math.inf) for key in UPPER) or any(
        new.get(key, -math.inf) > old.get(key, -math.inf) for key in LOWER
    )
