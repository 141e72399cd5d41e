"""A chat message as the test tools read it."""

import json


def encode_message(message):
    fields = dict(message)
    role = fields.pop("role")
    content = fields.pop("content") if isinstance(fields.get("content"), str) else ""
    return [role, content, json.dumps(fields) if fields else ""]
